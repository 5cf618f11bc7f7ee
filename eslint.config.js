import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  {
    files: ["internal/web/static/*.js", "internal/mcp/testdata/*.js"],
    rules: { ...js.configs.recommended.rules, eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" },
  },
  { files: ["internal/web/static/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["internal/mcp/testdata/*.js"], languageOptions: { globals: globals.node } },
  ...typescript.configs.strict.map((config) => ({ ...config, files: ["client/**/*.ts"] })),
];
