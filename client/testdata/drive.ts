// Calls the tool that each line of stdin names, and prints what a model would be told.
import { createInterface } from "node:readline";

import { Countersign, CountersignError, type JsonObject } from "../typescript/countersign.js";

const client = new Countersign(process.env.COUNTERSIGN_URL ?? "", process.env.COUNTERSIGN_KEY ?? "");
const tools = new Map<string, (parameters: JsonObject) => Promise<string>>();
for await (const line of createInterface({ input: process.stdin })) {
  const action = line.slice(0, line.indexOf(" "));
  const tool = tools.get(action) ?? client.tool(action, 50);
  tools.set(action, tool);
  try {
    console.log(await tool(JSON.parse(line.slice(action.length)) as JsonObject));
  } catch (error) {
    if (!(error instanceof CountersignError)) throw error;
    console.log(`refused with ${error.status}: ${error.message}`);
  }
}
