// @ts-check
// Ticks are kept for the tab, because another card or another page of the list is another document.

import { all, inputs } from "./dom.js";

const tickedKey = "countersign.ticked";

/** @returns {string[]} */
function ticked() {
  return (sessionStorage.getItem(tickedKey) ?? "").split(" ").filter(Boolean);
}

/** @param {string[]} ids */
function setTicked(ids) {
  const boxes = inputs("#list input");
  const listed = boxes.map((box) => box.value);
  const open = all("#list[data-whole], #all-clear").length > 0 ? ids.filter((id) => listed.includes(id)) : ids;
  sessionStorage.setItem(tickedKey, open.join(" "));
  for (const box of boxes) box.checked = open.includes(box.value);
  for (const button of all("#batch, #untick")) button.hidden = open.length === 0;
  for (const button of all("#batch")) button.textContent = `Answer ${open.length} together`;
}

/** @param {(string | undefined)[]} ids */
function untick(ids) {
  setTicked(ticked().filter((id) => !ids.includes(id)));
}

/** @param {Event} event */
function onChange({ target }) {
  if (!(target instanceof HTMLInputElement) || !target.closest("#list")) return;
  if (target.checked) setTicked([...ticked(), target.value]);
  else untick([target.value]);
}

/** @param {FormDataEvent} event */
function addTicksOfOtherPages({ formData }) {
  const here = formData.getAll("id");
  for (const id of ticked()) if (!here.includes(id)) formData.append("id", id);
}

/** @param {SubmitEvent} event */
function untickAnswered({ target: form, submitter }) {
  if (!(form instanceof HTMLFormElement) || submitter?.getAttribute("name") !== "answer") return;
  const inBatch = inputs("[name=request]", form).map((item) => item.value.split(" ")[0]);
  untick([/\/inbox\/(\w+)\//.exec(form.getAttribute("action") ?? "")?.[1], ...inBatch]);
}

export function showTicks() {
  untick(all("[data-untick]").map((row) => row.dataset.untick));
}

all("form.list")[0]?.addEventListener("formdata", (event) => event instanceof FormDataEvent && addTicksOfOtherPages(event));
all("#untick")[0]?.addEventListener("click", () => setTicked([]));
document.addEventListener("change", onChange);
document.addEventListener("submit", untickAnswered);
showTicks();
