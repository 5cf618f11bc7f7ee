// @ts-check
// Keyboard shortcuts, and what Enter does in a field.

import { all, inputs } from "./dom.js";

const shortcutsOff = "countersign.shortcuts-off";

/**
 * The Reject button that Enter in the note presses. Only the key R sets it.
 * @type {HTMLElement | undefined}
 */
let chosenReject;

/**
 * @param {Element} within
 * @param {string} text
 */
function hint(within, text) {
  for (const line of all(".enter-hint", within.closest("form") ?? document)) line.textContent = text;
}

/** @param {HTMLElement} button */
function chooseReject(button) {
  const [note] = inputs("[name=note]", button.closest("form") ?? document);
  if (!note) return;
  note.focus();
  chosenReject = button;
  button.classList.add("chosen");
  hint(note, "Enter rejects, with the note if you type one. Escape cancels.");
  note.addEventListener("blur", () => {
    chosenReject = undefined;
    button.classList.remove("chosen");
    hint(note, "");
  }, { once: true });
}

/**
 * The button that the key A has focused, and that key as it was typed.
 * @type {HTMLElement | undefined}
 */
let chosenApprove;
let chosenWith = "";

/**
 * @param {HTMLElement} button
 * @param {string} key
 */
function chooseApprove(button, key) {
  button.focus();
  [chosenApprove, chosenWith] = [button, key];
  hint(button, "Enter approves. Any other key cancels.");
  button.addEventListener("blur", () => {
    chosenApprove = undefined;
    hint(button, "");
  }, { once: true });
}

/**
 * Only Enter confirms. A letter or a space means that the A began a sentence.
 * @param {KeyboardEvent} event
 * @param {HTMLElement} button
 */
function afterChoosingApprove({ key, repeat }, button) {
  if (key === "Enter" || key === "Tab" || key === "Shift" || repeat) return;
  button.blur();
  if ([...key].length === 1) typeInNote(chosenWith);
}

/**
 * Sends the key that is being pressed to the note, after the given text.
 * @param {string} before
 */
function typeInNote(before) {
  const [note] = inputs("form:has([data-key=a]) [name=note], #answer [name=note]");
  if (!note) return;
  note.value += before;
  note.focus();
  note.setSelectionRange(note.value.length, note.value.length);
}

/** @param {SubmitEvent} event */
function onEnterInField(event) {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement) || !submitter?.hasAttribute("data-enter")) return;
  event.preventDefault();
  // A form cannot be sent from within its own event.
  const reject = chosenReject;
  if (reject) setTimeout(() => reject.click());
  else if (form.hasAttribute("data-submit")) setTimeout(() => form.requestSubmit());
  else hint(form, "Enter decides nothing here: choose one of the buttons.");
}

/** @param {number} by */
function step(by) {
  const rows = all("#list a.row");
  const row = rows[rows.findIndex((link) => link.hasAttribute("aria-current")) + by];
  (row ?? (by > 0 ? all("#list a[rel=next]")[0] : undefined))?.click();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (!(event.target instanceof HTMLElement)) return;
  // A key that is held down counts as one press, also when a new page loads meanwhile.
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) return event.preventDefault();
  if (all("dialog[open]").length > 0) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    const form = event.target.closest("form[data-submit]");
    if (!(form instanceof HTMLFormElement)) return;
    event.preventDefault();
    return form.requestSubmit();
  }
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || localStorage.getItem(shortcutsOff)) return;
  if (event.target === chosenApprove) return afterChoosingApprove(event, event.target);
  if (event.repeat) return;
  const key = event.key.toLowerCase();
  const control = all("[data-key]").find((element) => element.dataset.key === key && element.checkVisibility());
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (key === "x") all("#list .current input")[0]?.click();
  // The rest of a sentence must not be taken for shortcuts.
  else if (!control) return /^\S$/u.test(key) ? typeInNote("") : undefined;
  // A and R only choose. It takes Enter to answer, so that no stray key releases anything.
  else if (key === "a") chooseApprove(control, event.key);
  else if (key === "r") chooseReject(control);
  else control.click();
  event.preventDefault();
}

for (const box of inputs("#shortcuts")) {
  box.checked = !localStorage.getItem(shortcutsOff);
  box.addEventListener("change", () => localStorage.setItem(shortcutsOff, box.checked ? "" : "yes"));
}
document.addEventListener("keydown", onKey);
document.addEventListener("submit", onEnterInField);
