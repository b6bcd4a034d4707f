// A click goes to what was pressed, even if an update moves or removes that before the release.

const CONTROLS = "a, button, summary, input";
/** A pointer that moves further than this is dragging. */
const MAX_DRIFT_PIXELS = 5;

let press = null;
let isDelivered = false;

document.addEventListener("pointerdown", ({ target, button, x, y }) => {
  const control = target.closest(CONTROLS);
  press = control && button === 0 ? { control, x, y, sawUpdate: false } : null;
  isDelivered = false;
});

document.addEventListener("updated", () => {
  if (press) press.sawUpdate = true;
});

document.addEventListener("pointerup", (event) => {
  if (!press?.sawUpdate) return;
  const { control, x, y } = press;
  press = null;
  if (Math.hypot(event.x - x, event.y - y) > MAX_DRIFT_PIXELS) return;
  control.dispatchEvent(new MouseEvent("click", event));
  isDelivered = true;
});

// The browser's own click would be a second one, or would go to whatever is there now.
document.addEventListener(
  "click",
  (event) => {
    const isByPointer = event.isTrusted && event.detail > 0;
    if (!isDelivered || !isByPointer) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
