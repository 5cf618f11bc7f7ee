// Reads a file and writes one through Countersign, with the official client. It prints the trace_id of the held write.
import assert from "node:assert/strict";
import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [way, version, folder, command] = process.argv.slice(2);
const env = /** @type {Record<string, string>} */ (process.env);

const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: version < "2026" ? "legacy" : "auto" } });
await client.connect(
  way === "stdio"
    ? new StdioClientTransport({ command, args: ["mcp"], env })
    : new StreamableHTTPClientTransport(new URL(`${env.COUNTERSIGN_URL}/mcp`), {
        requestInit: { headers: { Authorization: `Bearer ${env.COUNTERSIGN_KEY}` } },
      }),
);
assert.equal(client.getNegotiatedProtocolVersion(), version);

/** @param {import("@modelcontextprotocol/client").CallToolResult} result */
async function finish(result) {
  while (["held", "queued", "executing"].includes(String(result._meta?.["countersign/state"]))) {
    result = await client.callTool({ name: "countersign_wait", arguments: { trace_id: result._meta?.["countersign/trace_id"] } });
  }
  return result;
}

const { tools } = await client.listTools();
assert.equal(tools.find((tool) => tool.name === "notes_read")?.annotations?.readOnlyHint, true);

const read = await finish(await client.callTool({ name: "notes_read", arguments: { path: join(folder, "old.txt") } }));
assert.deepEqual(read.content, [{ type: "text", text: "Grüße" }]);
assert.deepEqual(read.structuredContent, { content: "Grüße" });

const write = { name: "notes_write", arguments: { path: join(folder, "new.txt"), content: "Written once" } };
const held = await client.callTool(write);
assert.equal(held.isError, true);
assert.deepEqual((await client.callTool(write))._meta, held._meta);
console.log(held._meta?.["countersign/trace_id"]);

const written = await finish(held);
assert.ok(!written.isError, JSON.stringify(written));
assert.match(JSON.stringify(written.content), /Successfully wrote/);
await client.close();
