// The runs that are ticked for comparing. The tab keeps them across the list's pages and filters.

import { all, onEachVersion } from "./page.js";

const BOXES = "#runs [type=checkbox]";

/** Each ticked run's name, with the time at which it started. */
const load = () => new Map(JSON.parse(sessionStorage.getItem("ticks")));

function change(edit) {
  const ticks = load();
  edit(ticks);
  sessionStorage.setItem("ticks", JSON.stringify([...ticks]));
  show();
}

/** Lists the ticked runs that this page does not have, so that they can be unticked. */
const elsewhere = Object.assign(document.createElement("div"), { className: "chips" });

function show() {
  const form = document.querySelector("form#runs");
  if (!form) return;
  const ticks = load();
  document.querySelector("button[form=runs]").disabled = ticks.size !== 2;
  for (const box of all(BOXES)) box.checked = ticks.delete(box.value);

  const names = [...ticks.keys()];
  if (String(names) !== String(all("button", elsewhere).map((button) => button.value))) {
    elsewhere.replaceChildren(...names.map(untickButton));
  }
  if (!elsewhere.isConnected) form.prepend(elsewhere);
}

function untickButton(name) {
  const button = document.createElement("button");
  Object.assign(button, { type: "button", value: name, title: "Untick" });
  button.append(`Also ticked: ${name} ×`);
  button.addEventListener("click", () => change((ticks) => ticks.delete(name)));
  return button;
}

document.addEventListener("change", ({ target: box }) => {
  if (!box.matches(BOXES)) return;
  const started = Date.parse(box.closest("tr").querySelector("time").dateTime);
  change((ticks) => (box.checked ? ticks.set(box.value, started) : ticks.delete(box.value)));
});

// The older run is the one to compare against.
document.addEventListener("formdata", ({ formData, target: form }) => {
  if (form.id !== "runs") return;
  const [[a], [b]] = [...load()].sort(([, one], [, other]) => one - other);
  for (const box of all(BOXES)) formData.delete(box.name);
  formData.set("a", a);
  formData.set("b", b);
  change((ticks) => ticks.clear());
});

onEachVersion(show);
// Going back can restore a page whose ticks have changed since.
addEventListener("pageshow", show);

// A suite's cells are all on one page, so their ticks need no keeping.
function showCells() {
  const button = document.querySelector("button[form=cells]");
  if (button) button.disabled = all("#cells :checked").length !== 2;
}

document.addEventListener("change", showCells);
onEachVersion(showCells);
addEventListener("pageshow", showCells);
