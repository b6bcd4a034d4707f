// A key clicks or focuses the element whose `data-key` it is, and j and k move through rows.

import { all } from "./page.js";

function step(by) {
  const rows = all("[data-row]");
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : at + by]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (key === "Enter" && hasModifier && target.matches("textarea")) target.form.requestSubmit();
  const isTyping = target.matches("textarea, select, input:not([type=checkbox])");
  if (key === "Escape" && isTyping) target.blur();
  if (hasModifier || isTyping) return;

  const bound = all("[data-key]").find((element) => element.dataset.key === key);
  // A button changes something, so a key that is held down presses it only once.
  if (event.repeat && bound?.matches("button")) return;
  if (bound?.matches("a, button")) bound.click();
  else if (bound) bound.focus();
  else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});
