// @ts-check
// Everything works without this script. It adds keyboard shortcuts, copy buttons and live updates.

const pollMilliseconds = 2000;
const shortcutsOff = "countersign.shortcuts-off";

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement[]}
 */
function all(selector, root = document) {
  return [...root.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

/** @returns {HTMLInputElement[]} */
function ticks() {
  return all("#list input").filter((element) => element instanceof HTMLInputElement);
}

/** @returns {string[]} */
function ticked() {
  return ticks().filter((box) => box.checked).map((box) => box.value);
}

/** @param {string[]} ids */
function tick(ids) {
  for (const box of ticks()) box.checked = ids.includes(box.value);
  showTicked();
}

// Ticks are kept for the tab, because moving to another card loads a page.
function showTicked() {
  const ids = ticked();
  for (const button of all("#batch")) {
    button.textContent = `Answer ${ids.length} together`;
    button.hidden = ids.length === 0;
    sessionStorage.setItem("countersign.ticked", ids.join(" "));
  }
}

/** @param {number} by */
function step(by) {
  const rows = all("#list a.row");
  rows[rows.findIndex((row) => row.hasAttribute("aria-current")) + by]?.click();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (!(event.target instanceof HTMLElement)) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    const form = event.target.closest("form[data-submit]");
    if (form instanceof HTMLFormElement) form.requestSubmit();
  }
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || localStorage.getItem(shortcutsOff)) return;
  const key = event.key.toLowerCase();
  const control = all("[data-key]").find((element) => element.dataset.key === key);
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (key === "x") all("#list .current input")[0]?.click();
  // A and R only move the focus. It takes Enter to answer, so that no stray key releases anything.
  else if (key === "a" || key === "r") control?.focus();
  else if (control) control.click();
  else return;
  event.preventDefault();
}

/** @param {HTMLElement} button */
async function copy(button) {
  const text = button.previousElementSibling;
  if (!text) return;
  getSelection()?.selectAllChildren(text);
  // Without TLS there is no clipboard, and the selection has to do.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(text.textContent ?? "");
  button.textContent = "Copied";
}

/**
 * Tells a control from its neighbours. Its place would not do, because rows come and go above it.
 * @param {Element | null} control
 */
function identity(control) {
  return control?.getAttribute("href") ?? control?.getAttribute("value") ?? control?.closest("form")?.getAttribute("action") ?? "";
}

// The open card is never replaced, so that nothing changes between reading it and answering it.
async function refresh() {
  const { live, stamp, here } = document.body.dataset;
  if (!live || !here || document.hidden) return;
  const latest = await fetch(live, { redirect: "manual" });
  if (!latest.ok || (await latest.text()) === stamp) return;
  const url = new URL(here, location.href);
  const open = all("[data-open]")[0]?.dataset.open;
  if (open) url.pathname = open;
  const reply = await fetch(url);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!reply.ok || !fresh.body.dataset.stamp) return;
  if (document.getElementById("all-clear") && !fresh.getElementById("all-clear")) location.reload();
  const ids = ticked();
  for (const region of all("[data-refresh]")) {
    const replacement = fresh.getElementById(region.id);
    if (!replacement || replacement.innerHTML === region.innerHTML) continue;
    const focused = region.contains(document.activeElement) ? identity(document.activeElement) : undefined;
    region.replaceChildren(...replacement.childNodes);
    all("a, input, button", region).find((element) => identity(element) === focused)?.focus();
  }
  tick(ids);
  document.body.dataset.stamp = fresh.body.dataset.stamp;
}

function keepRefreshing() {
  // A server that is away is asked again next time.
  setTimeout(() => void refresh().catch(() => undefined).finally(keepRefreshing), pollMilliseconds);
}

for (const element of all(".scripted")) element.hidden = false;
for (const button of all("[data-copy]")) button.addEventListener("click", () => void copy(button));
for (const box of all("#shortcuts")) {
  if (!(box instanceof HTMLInputElement)) continue;
  box.checked = !localStorage.getItem(shortcutsOff);
  box.addEventListener("change", () => localStorage.setItem(shortcutsOff, box.checked ? "" : "yes"));
}
document.addEventListener("keydown", onKey);
document.addEventListener("change", showTicked);
tick((sessionStorage.getItem("countersign.ticked") ?? "").split(" "));
all("#list .current, nav [aria-current]").forEach((element) => element.scrollIntoView({ block: "nearest", inline: "nearest" }));
document.documentElement.classList.add("ready");
keepRefreshing();
