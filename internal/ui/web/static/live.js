// @ts-check
// Keeps the parts of a page that are marked data-refresh up to date.

import { all, inputs, clickGuardMilliseconds } from "./dom.js";
import { showTicks } from "./ticks.js";

const pollMilliseconds = 2000;

// Once a form is sent the page stays as it is, in case that click has a second half.
let sentAt = -Infinity;

let pointer = { x: -1, y: -1 };
/** @type {Animation[]} */
let untilPointerMoves = [];

/** @param {PointerEvent} event */
function onPointer({ pointerType, x, y }) {
  const resting = pointerType === "mouse" && Math.hypot(x - pointer.x, y - pointer.y) < 4;
  if (resting) return;
  pointer = pointerType === "mouse" ? { x, y } : { x: -1, y: -1 };
  for (const block of untilPointerMoves) block.cancel();
  untilPointerMoves = [];
}

/**
 * Makes a change to the page. A button that it moves takes no click for a moment, just as a new one does not, and one
 * that comes under a resting pointer takes none until the pointer moves.
 * @param {() => void} change
 */
function rearrange(change) {
  const before = new Map(all("button").map((button) => [button, JSON.stringify(button.getBoundingClientRect())]));
  change();
  for (const button of all("button")) {
    const box = button.getBoundingClientRect();
    if (JSON.stringify(box) === before.get(button)) continue;
    const block = (/** @type {number} */ duration) => button.animate({ pointerEvents: ["none", "none"] }, duration);
    block(clickGuardMilliseconds);
    if (box.left <= pointer.x && pointer.x <= box.right && box.top <= pointer.y && pointer.y <= box.bottom) untilPointerMoves.push(block(Infinity));
  }
}

/**
 * Says which nodes are the same thing. A button or form that would do something else is never the same.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const own = node.id || (node.getAttribute("data-row") ?? node.getAttribute("action") ?? node.getAttribute("name"));
  return `${node.nodeName} ${node instanceof HTMLButtonElement ? node.outerHTML : own}`;
}

/**
 * Makes a node like its fresh copy. What is unchanged stays in place, with its focus and whatever is typed in it.
 * @param {Node} node
 * @param {Node} fresh
 */
function update(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches("[name=once], input:not([type=hidden]), select, textarea")) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const unused = new Set(node.childNodes);
  const wanted = [...fresh.childNodes].map((child) => {
    const key = identity(child);
    const old = [...unused].find((candidate) => identity(candidate) === key);
    if (!old) return child;
    unused.delete(old);
    update(old, child);
    return old;
  });
  for (const old of unused) if (!stays(old, wanted)) old.remove();
  let next = node.firstChild;
  for (const child of wanted) {
    // Moving an element would cost it the focus, so the text is moved instead.
    while (next && next !== child && (unused.has(next) || (next instanceof Text && child instanceof Element && child.isConnected && child.parentNode === node))) next = next.nextSibling;
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

/**
 * Reports whether a part of the page stays although the server no longer has it. A card does, so that the next does not
 * slide into its place, unless it has a new version. That takes over its note.
 * @param {Node} old
 * @param {Node[]} replacements
 */
function stays(old, replacements) {
  if (!(old instanceof HTMLElement)) return false;
  const { card } = old.dataset;
  if (!card) return old.matches(".not-done, [name=draft]");
  const heir = replacements.find((node) => node instanceof HTMLElement && node.dataset.card === card);
  if (!(heir instanceof HTMLElement)) return old.classList.toggle("gone", true);
  for (const note of inputs("[name=note]", heir)) note.value = inputs("[name=note]", old)[0]?.value ?? "";
  return false;
}

// The Inbox's open card is not a live part, so that nothing changes between reading it and answering it.
async function refresh() {
  const { live, stamp, here } = document.body.dataset;
  const busy = () => document.hidden || performance.now() - sentAt < 5 * pollMilliseconds || all("dialog[open]").length > 0;
  if (!live || !here || busy()) return;
  const asking = { headers: { "Countersign-Live": "yes" } };
  const latest = await fetch(live, { ...asking, redirect: "manual" });
  rearrange(() => all("#signed-out").forEach((notice) => (notice.hidden = latest.type !== "opaqueredirect")));
  if (!latest.ok || (await latest.text()) === stamp) return;
  const url = new URL(here, location.href);
  const open = all("[data-open]")[0]?.dataset.open;
  if (open && !url.pathname.endsWith("/live/layout")) url.pathname = open;
  const reply = await fetch(url, asking);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!reply.ok || !fresh.body.dataset.stamp || busy()) return;
  if (document.getElementById("all-clear") && fresh.querySelector("[data-open]")) location.reload();
  rearrange(() => {
    for (const region of all("[data-refresh]")) {
      const replacement = fresh.getElementById(region.id);
      if (replacement) update(region, replacement);
    }
    showTicks();
  });
  document.body.dataset.stamp = fresh.body.dataset.stamp;
}

function keepRefreshing() {
  // An unreachable server is asked again next time.
  setTimeout(() => void refresh().catch(() => undefined).finally(keepRefreshing), pollMilliseconds);
}

document.addEventListener("submit", ({ submitter, timeStamp }) => {
  if (submitter?.getAttribute("formmethod") !== "dialog") sentAt = timeStamp;
});
document.addEventListener("pointermove", onPointer);
document.addEventListener("pointerover", onPointer);
keepRefreshing();
