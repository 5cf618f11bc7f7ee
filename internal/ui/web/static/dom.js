// @ts-check
// What the other scripts share.

// The style sheet's "click-guard" animation has the same length.
export const clickGuardMilliseconds = 500;

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement[]}
 */
export function all(selector, root = document) {
  return [...root.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLInputElement[]}
 */
export function inputs(selector, root = document) {
  return all(selector, root).filter((element) => element instanceof HTMLInputElement);
}
