// Brings the page up to date by changing only what the server changed. The nodes stay, and with
// them the selection, the focus, open folds, typed text and whatever other scripts have added.

import { main } from "./page.js";

/** For each node that came from the server, a copy that nobody has touched. */
const sent = new WeakMap();

remember(main, main.cloneNode(true));

/** Makes `main` say what `fresh`, the `main` of a newer version of the page, says. */
export function patch(fresh) {
  // Asking for the selection lays the page out, so it is asked for before anything changes.
  const { anchorNode, focusNode } = getSelection();
  patchNode(main, fresh, [document.activeElement, anchorNode, focusNode]);
}

function patchNode(node, fresh, inUse) {
  if (isElement(node)) {
    patchAttributes(node, sent.get(node), fresh);
    patchChildren(node, fresh, inUse);
  } else if (node.data !== fresh.data) {
    patchText(node, fresh.data);
  }
  sent.set(node, fresh);
}

function isElement(node) {
  return node.nodeType === node.ELEMENT_NODE;
}

function remember(node, copy) {
  sent.set(node, copy);
  node.childNodes.forEach((child, at) => remember(child, copy.childNodes[at]));
}

function patchAttributes(element, before, after) {
  for (const { name } of before.attributes) {
    if (!after.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of after.attributes) {
    if (before.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

/** Setting `data` would drop a selection, even of words that stay. */
function patchText(node, text) {
  const old = node.data;
  const shorter = Math.min(old.length, text.length);
  let [start, end] = [0, 0];
  while (start < shorter && old[start] === text[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

function patchChildren(parent, fresh, inUse) {
  if (!parent.hasChildNodes() && !fresh.hasChildNodes()) return;
  const old = [...parent.childNodes].filter((node) => sent.has(node));
  const pairs = pair(old, fresh);
  const kept = new Set(pairs.values());
  for (const node of old) if (!kept.has(node)) node.remove();

  const waiting = old.filter((node) => kept.has(node));
  const placed = new Set();
  let at = 0;
  for (const child of fresh.childNodes) {
    let node = pairs.get(child);
    if (node) patchNode(node, child, inUse);
    else remember((node = document.importNode(child, true)), child);

    while (placed.has(waiting[at])) at++;
    // A node that is moved loses the focus and the selection, so the others move around it.
    const mayStay = node === waiting[at] || inUse.some((used) => node.contains(used));
    const staysAt = mayStay ? waiting.indexOf(node, at) : -1;
    if (staysAt >= 0) at = staysAt;
    else parent.insertBefore(node, waiting[at] ?? null);
    placed.add(node);
  }
}

/** Maps each child of `fresh` to the node of `old` that stands for the same thing, if any does. */
function pair(old, fresh) {
  const pairs = new Map();
  const free = new Set(old.filter(isElement));
  for (const describe of [withWords, identity]) {
    const alike = Map.groupBy(free, (element) => describe(sent.get(element)));
    for (const child of fresh.children) {
      const element = !pairs.has(child) && alike.get(describe(child))?.shift();
      if (free.delete(element)) pairs.set(child, element);
    }
  }
  // A text is known by what it follows.
  for (const child of fresh.childNodes) {
    const before = child.previousSibling;
    const text = before ? pairs.get(before)?.nextSibling : old[0];
    if (!isElement(child) && text?.nodeType === child.nodeType && sent.has(text)) {
      pairs.set(child, text);
    }
  }
  return pairs;
}

/** Elements that differ in this are never the same thing. A row is known by its first link. */
function identity(element) {
  const link = element.matches("tr, li") ? element.querySelector("[href]") : element;
  const name = ["id", "name", "class"].map((key) => element.getAttribute(key)).find(Boolean);
  return `${element.tagName} ${element.id || (link?.getAttribute("href") ?? name)}`;
}

/** Tells siblings of one kind apart by how they start. Figures change, so they do not count. */
function withWords(element) {
  const label = element.matches("dd") ? element.previousElementSibling : element;
  return `${identity(element)} ${label?.textContent.match(/\p{L}[\p{L} ]{0,40}/u)}`;
}
