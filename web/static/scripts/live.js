// Fetches the page again while its `main` has a `data-poll`, and says when that fails.

import { all, main } from "./page.js";
import { patch } from "./patch.js";

/** A page rests this many times as long as it took, so that watching costs the server little. */
const REST = 4;
const OVERDUE_MS = 10_000;
const GIVE_UP_MS = 60_000;
const NO_ANSWER = "The server does not answer.";

const warning = document.querySelector("#stale");
let updatedAt = new Date();
/** The markup that the page shows, unless it is out of date. */
let shown = null;

function warn(reason) {
  const text = `This page is out of date: it is from ${updatedAt.toLocaleString()}. ${reason}`;
  if (warning.textContent !== text) warning.textContent = text;
  for (const status of all(".status.running")) status.firstChild.data = "unknown";
  shown = null;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  const markup = await response.text();
  if (markup !== shown) {
    const page = new DOMParser().parseFromString(markup, "text/html");
    if (response.status === 401) return warn("Reload it to sign in.");
    const fresh = page.querySelector("main#main");
    // A proxy answers for a server that has stopped.
    if (!fresh) return warn(NO_ANSWER);
    if (!response.ok) return warn(fresh.querySelector("[role=alert]")?.textContent ?? "");
    patch(fresh);
    document.title = page.title;
    document.dispatchEvent(new Event("updated"));
  }
  [shown, updatedAt, warning.textContent] = [markup, new Date(), ""];
}

/** Ends early when the reader comes back to the tab. */
function rest(ms) {
  const { promise, resolve } = Promise.withResolvers();
  setTimeout(resolve, ms);
  document.addEventListener("visibilitychange", resolve);
  return promise.then(() => document.removeEventListener("visibilitychange", resolve));
}

async function keepUpToDate() {
  let took = 0;
  while (main.dataset.poll) {
    await rest(Math.max(1000 * main.dataset.poll, Math.min(REST * took, OVERDUE_MS)));
    if (document.hidden) continue;
    const start = Date.now();
    const overdue = setTimeout(warn, OVERDUE_MS, NO_ANSWER);
    // A server that has stopped may come back, so the page goes on asking.
    await refresh().catch(() => warn(NO_ANSWER));
    clearTimeout(overdue);
    took = Date.now() - start;
  }
}

// The server would go on refusing the URL that the page was asked for by.
const usable = document.querySelector("#bad-parameters")?.dataset.shown;
if (usable) history.replaceState(history.state, "", usable + location.hash);

keepUpToDate();
