// @ts-check
// Dialogs open and close without script. This keeps the focus in them, and lets the dimmed area close them.

import { all, clickGuardMilliseconds } from "./dom.js";

/**
 * Left alone, Tab would go on from a dialog's last control to the browser's own.
 * @param {KeyboardEvent} event
 */
function keepFocus(event) {
  if (event.key !== "Tab") return;
  const stops = all("dialog[open] :is(a, button, select, input)").filter((control) => control.checkVisibility());
  if (event.shiftKey) stops.reverse();
  if (document.activeElement !== stops.at(-1)) return;
  event.preventDefault();
  stops[0]?.focus();
}

let dialogOpenedAt = 0;

/** @param {MouseEvent} event */
function onClick({ target, timeStamp }) {
  if (!(target instanceof Element)) return;
  const opened = document.getElementById(target.closest("[commandfor]")?.getAttribute("commandfor") ?? "");
  if (opened instanceof HTMLDialogElement) {
    dialogOpenedAt = timeStamp;
    if (!("commandForElement" in HTMLButtonElement.prototype)) opened.showModal();
  }
  // The dimmed area counts as the dialog itself. Closing on click, and not on press, keeps the click from reaching the page behind.
  if (target instanceof HTMLDialogElement && timeStamp - dialogOpenedAt > clickGuardMilliseconds) target.close();
}

// The server can open a dialog whose form has come back, but cannot make it modal.
for (const dialog of document.querySelectorAll("dialog")) {
  if (!dialog.open) continue;
  dialog.close();
  dialog.showModal();
}
document.addEventListener("keydown", keepFocus);
document.addEventListener("click", onClick);
