// @ts-check
// Everything works without script. It adds shortcuts, copy buttons, ticks and text that outlive a page, and live updates.

import "./dialogs.js";
import { all } from "./dom.js";
import "./keys.js";
import "./live.js";
import "./ticks.js";
import "./unsent.js";

/** @param {Element} button */
async function copy(button) {
  const text = button.previousElementSibling;
  if (!text) return;
  getSelection()?.selectAllChildren(text);
  // Without TLS there is no clipboard, and the selection has to do.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(text.textContent ?? "");
  button.textContent = "Copied";
}

/** @param {HTMLElement} editor */
function numberLines(editor) {
  const numbers = editor.previousElementSibling;
  if (!(editor instanceof HTMLTextAreaElement) || !numbers) return;
  editor.addEventListener("scroll", () => (numbers.scrollTop = editor.scrollTop));
  editor.addEventListener("input", () => {
    numbers.textContent = Array.from({ length: editor.value.split("\n").length + 30 }, (_, i) => i + 1).join("\n");
    numbers.scrollTop = editor.scrollTop;
  });
}

for (const element of all(".scripted")) element.hidden = false;
for (const button of all("[data-copy]")) button.addEventListener("click", () => void copy(button));
all(".numbered textarea").forEach(numberLines);
all("#list .current, nav [aria-current]").forEach((element) => element.scrollIntoView({ block: "nearest", inline: "nearest" }));
document.documentElement.classList.add("ready");
