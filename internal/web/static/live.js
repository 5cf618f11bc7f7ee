// @ts-check
// Keeps the parts of a page that are marked data-refresh up to date.

import { all, inputs, settleMilliseconds } from "./dom.js";
import { showTicks } from "./ticks.js";

const pollMilliseconds = 2000;

// Once a form is sent the page stays as it is, in case that click has a second half.
let sentAt = -Infinity;

/**
 * Makes a change to the page. A button that it moves takes no click for a moment, just as a new one does not.
 * @param {() => void} change
 */
function rearrange(change) {
  const place = (/** @type {Element} */ button) => JSON.stringify(button.getBoundingClientRect());
  const before = new Map(all("button").map((button) => [button, place(button)]));
  change();
  for (const [button, was] of before) {
    if (place(button) !== was) button.animate({ pointerEvents: ["none", "none"] }, settleMilliseconds);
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
  const stays = (/** @type {Node} */ old) => old instanceof Element && keepsTyped(old, wanted);
  for (const old of unused) if (!stays(old)) old.remove();
  let next = node.firstChild;
  for (const child of wanted) {
    // Moving an element would cost it the focus, so text is what gives way.
    while (next && next !== child && (unused.has(next) || (next instanceof Text && child instanceof Element && child.isConnected && child.parentNode === node))) next = next.nextSibling;
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

/**
 * Reports whether a part of the page must stay for what is typed in it. A note moves to the card's next version.
 * @param {Element} old
 * @param {Node[]} replacements
 */
function keepsTyped(old, replacements) {
  if (old.matches(".not-done, [name=draft]")) return true;
  const [note] = inputs("[name=note]", old);
  if (!note?.value) return false;
  const [heir] = replacements.flatMap((node) => (node instanceof Element ? inputs(`#${note.id}`, node) : []));
  if (heir) heir.value = note.value;
  else old.classList.add("gone");
  return !heir;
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
  // A server that is away is asked again next time.
  setTimeout(() => void refresh().catch(() => undefined).finally(keepRefreshing), pollMilliseconds);
}

document.addEventListener("submit", ({ submitter, timeStamp }) => {
  if (submitter?.getAttribute("formmethod") !== "dialog") sentAt = timeStamp;
});
keepRefreshing();
