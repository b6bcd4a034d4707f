// Finishes formulas, where that takes a script.

import { all, onEachVersion } from "./page.js";

onEachVersion(() => {
  // The page's policy forbids the inline styles that MathML comes with, but not setting them here.
  for (const element of all("[data-style]")) element.style.cssText = element.dataset.style;
  for (const wide of all(".maths")) {
    if (wide.scrollWidth > wide.clientWidth) wide.tabIndex = 0;
  }
});
