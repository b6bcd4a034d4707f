// The page's markup, which an update may change at any time.

export const main = document.querySelector("main");

export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

/** Calls `prepare` now, and after each update. */
export function onEachVersion(prepare) {
  document.addEventListener("updated", prepare);
  prepare();
}
