// Lists the tools, and fetches an action that a person left a note on, with each generation of the official client.
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [traceID, ...names] = process.argv.slice(2);
const url = new URL(`${process.env.COUNTERSIGN_URL}/mcp/?wait=3s`);
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.COUNTERSIGN_KEY}` } } };
const info = { name: "test", version: "1" };

/**
 * @param {string} label
 * @param {Client | OldClient} client
 */
async function check(label, client) {
  const { tools } = await client.listTools();
  assert.deepEqual(
    tools.map((tool) => tool.name),
    names,
  );
  const result = await client.callTool({ name: "countersign_wait", arguments: { trace_id: traceID } });
  assert.match(JSON.stringify(result.structuredContent), /Only this once.*"id":"r1"/);
  await client.close();
  console.log(label);
}

const old = new OldClient(info);
await old.connect(new OldTransport(url, options));
await check("1.32", old);

for (const mode of /** @type {const} */ (["legacy", "auto"])) {
  const client = new Client(info, { versionNegotiation: { mode } });
  await client.connect(new StreamableHTTPClientTransport(url, options));
  await check(mode, client);
}
