// Adds keys and live updates to pages that are complete without them.

const main = document.querySelector("main");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

/** Prepares new markup, where that takes a script. */
function enhance(root) {
  // The page's policy forbids the inline styles that MathML comes with, but not setting them here.
  for (const element of all("[data-style]", root)) element.style.cssText = element.dataset.style;
  for (const wide of all(".maths", root)) {
    if (wide.scrollWidth > wide.clientWidth) wide.tabIndex = 0;
  }
  allowComparing();
}

const ticked = () => all("#runs :checked");

function allowComparing() {
  const button = document.querySelector("button[form=runs]");
  if (button) button.disabled = ticked().length !== 2;
}

/** Moves the focus through a list's rows. */
function step(by) {
  const rows = all("[data-row]");
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : at + by]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (key === "Enter" && hasModifier && target.matches("textarea")) target.form.requestSubmit();
  if (hasModifier || target.matches("textarea, select, input:not([type=checkbox])")) return;

  const bound = all("[data-key]").find((element) => element.dataset.key === key);
  if (bound?.matches("a")) bound.click();
  else if (bound) bound.focus();
  else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});

document.addEventListener("change", allowComparing);

// Leaves empty fields out, so that a URL says only what was chosen.
document.addEventListener("formdata", ({ formData, target }) => {
  for (const [name, value] of [...formData]) {
    if (value === "" && target.method === "get") formData.delete(name);
  }
  if (target.id === "runs") {
    const [b, a] = ticked();
    for (const box of ticked()) formData.delete(box.name);
    formData.set("a", a.value);
    formData.set("b", b.value);
  }
});

/** What each live part last held as it was sent, before anything here or the reader changed it. */
const sent = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));

/** Updates a part, keeping open details, ticked boxes and the focus; not while text is selected. */
function renew(part, fresh) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(part, true);
  if (isSelected || sent.get(part.id) === fresh.innerHTML) return;
  sent.set(part.id, fresh.innerHTML);

  const focusable = "a, input, summary";
  const identity = (element) => element.getAttribute("href") ?? element.name ?? element.textContent;
  const focused = all(focusable, part).find((element) => element === document.activeElement);
  const open = all("details", part).map((fold) => fold.open);
  const ticks = all(":checked", part).map((box) => box.name);
  part.replaceChildren(...fresh.childNodes);
  all("details", part).forEach((fold, at) => (fold.open = open[at] ?? fold.open));
  for (const box of all("[type=checkbox]", part)) box.checked = ticks.includes(box.name);
  const same = focused && all(focusable, part).find((other) => identity(other) === identity(focused));
  same?.focus({ preventScroll: true });
  enhance(part);
}

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  main.dataset.poll = page.querySelector("main").dataset.poll;
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) renew(part, fresh);
    else location.reload();
  }
}

enhance(document);
while (main.dataset.poll) {
  await new Promise((resolve) => setTimeout(resolve, 1000 * main.dataset.poll));
  // A server that has stopped may come back, so a failure only skips one update.
  if (!document.hidden) await refresh().catch(() => {});
}
