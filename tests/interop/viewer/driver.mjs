// Opens Chromium for a scenario, and collects what it and axe find wrong. `driver.rs` runs
//   node SCENARIO.mjs FOLDER_WITH_NODE_MODULES URL [ARGUMENT...]
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";

const [modules, ...given] = process.argv.slice(2);
export const [url, ...args] = given;

const require = createRequire(join(modules, "package.json"));
const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = candidates.find(existsSync);
assert(executablePath, "chromium is not on PATH");

const flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
const browser = await require("playwright-core").chromium.launch({ executablePath, args: flags });
export const page = await browser.newPage();
page.setDefaultTimeout(120_000);

const problems = [];
const expected = [];
page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
page.on("pageerror", (error) => problems.push(error.message));
page.on("request", (request) => {
  const { protocol, hostname } = new URL(request.url());
  const isLocal = ["file:", "data:"].includes(protocol) || hostname === "127.0.0.1";
  if (!isLocal) problems.push(`a request for ${request.url()}`);
});

/** Overlooks the problems that match, such as /status of 404/ where a page should be missing. */
export const expectProblem = (pattern) => expected.push(pattern);

export const link = (name) => page.getByRole("link", { name }).first();
export const button = (name) => page.getByRole("button", { name }).first();
export const sees = (text) => page.getByText(text).first().waitFor();

/** Presses a key that leads to another URL. */
export async function press(key) {
  const before = page.url();
  await page.keyboard.press(key);
  await page.waitForURL((now) => now.href !== before);
}

/** Checks the page's accessibility and width, in both themes, narrow and wide. */
export async function audit() {
  await page.waitForLoadState();
  assert.equal(await page.locator("main img[onerror]").count(), 0, "text became markup");
  await page.evaluate(require("axe-core").source);
  for (const [colorScheme, width] of [["dark", 390], ["light", 1440]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    const where = `${page.url().slice(0, 200)} (${colorScheme}, ${width})`;
    const { violations } = await page.evaluate(() => axe.run({ preload: false }));
    problems.push(...violations.map(({ id, nodes }) => `${where}: ${id} at ${nodes[0].html}`));
    const pageWidth = await page.evaluate(() => document.documentElement.scrollWidth);
    if (pageWidth > width) problems.push(`${where}: ${pageWidth} pixels wide`);
  }
}

const input = createInterface({ input: process.stdin });
const replies = input[Symbol.asyncIterator]();

/** Has the test do something outside the browser, and waits until it has. */
export async function cue(words) {
  console.log(`cue: ${words}`);
  assert(!(await replies.next()).done, `the test failed at "${words}"`);
}

/** Plays `steps`, and prints the problems for `driver.rs`. */
export async function scenario(steps) {
  const found = [];
  await steps().catch((error) => found.push(`at ${page.url().slice(0, 200)}: ${error.stack}`));
  found.push(...problems.filter((problem) => !expected.some((pattern) => pattern.test(problem))));
  input.close();
  await browser.close();
  console.log(found.join("\n") || "no problems");
}
