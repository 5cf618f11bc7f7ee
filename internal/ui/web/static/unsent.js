// @ts-check
// Keeps what is typed and not sent for the tab, so that it outlives another form, another page, and signing in again.
// The forms turn the browser's own refilling off, because that also refills a form that has been sent.

import { all } from "./dom.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */

/** @param {HTMLFormElement} form */
function keyOf(form) {
  return `countersign.unsent ${document.body.dataset.person} ${form.getAttribute("action")}`;
}

/**
 * @param {HTMLFormElement} form
 * @returns {Field[]}
 */
function fields(form) {
  return all("[name]:not([type=password], [name=accept_duplicate])", form)
    .filter((field) => field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement || field instanceof HTMLSelectElement);
}

/**
 * @param {Field} field
 * @returns {field is HTMLInputElement & {type: "checkbox"}}
 */
function isTick(field) {
  return field.type === "checkbox";
}

/** @param {Field} field */
function nameOf(field) {
  return isTick(field) ? `${field.name}=${field.value}` : field.name;
}

/** @param {Field} field */
function isChanged(field) {
  if (field instanceof HTMLSelectElement) return field.selectedIndex !== Math.max([...field.options].findIndex((option) => option.defaultSelected), 0);
  return isTick(field) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

/** @param {Event} event */
function keep({ target }) {
  const form = target instanceof Element ? target.closest("form[method=post]") : null;
  if (!(form instanceof HTMLFormElement) || form.closest("dialog, .door")) return;
  const changed = fields(form).filter(isChanged).map((field) => field.name);
  // What the page showed is kept too, so that a change that someone makes meanwhile is still noticed.
  const kept = fields(form).filter(({ name }) => name === "version" || changed.includes(name.replace(/^was\./, "")));
  sessionStorage.removeItem(keyOf(form));
  if (changed.length === 0) return;
  try {
    sessionStorage.setItem(keyOf(form), JSON.stringify(kept.map((field) => [nameOf(field), isTick(field) ? field.checked : field.value])));
  } catch {
    // It is more than the browser keeps.
  }
}

/** @param {HTMLFormElement} form */
function restore(form) {
  /** @type {Map<string, string | boolean>} */
  const kept = new Map(JSON.parse(sessionStorage.getItem(keyOf(form)) ?? "[]"));
  const found = fields(form).filter((field) => kept.has(nameOf(field)) && kept.get(nameOf(field)) !== field.value);
  if (found.every((field) => field.type === "hidden")) return;
  for (const field of found) {
    const value = kept.get(nameOf(field));
    if (isTick(field)) field.checked = value === true;
    else field.value = String(value);
  }
  const discard = Object.assign(document.createElement("a"), { href: location.href, textContent: "Discard it" });
  discard.addEventListener("click", (event) => {
    event.preventDefault();
    sessionStorage.removeItem(keyOf(form));
    location.reload();
  });
  const note = Object.assign(document.createElement("p"), { className: "callout warn not-done" });
  note.append("You typed this earlier, and have not sent it. ", discard);
  form.prepend(note);
}

document.addEventListener("input", keep);
document.addEventListener("submit", ({ target: form, submitter, defaultPrevented }) => {
  if (!(form instanceof HTMLFormElement) || defaultPrevented || submitter?.getAttribute("formmethod") === "dialog") return;
  if (submitter?.id === "sign-out") sessionStorage.clear();
  else if (!submitter?.hasAttribute("data-keeps")) sessionStorage.removeItem(keyOf(form));
});
if (document.body.dataset.person) [...document.forms].forEach(restore);
