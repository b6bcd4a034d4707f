// Uses the viewer as a reader would, and prints what Chromium and axe found wrong.
//   node viewer.mjs FOLDER_WITH_NODE_MODULES URL MARKUP
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

const [modules, url, markup] = process.argv.slice(2);
const require = createRequire(join(modules, "package.json"));
const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = candidates.find(existsSync);
assert(executablePath, "chromium is not on PATH");

const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
const browser = await require("playwright-core").chromium.launch({ executablePath, args });
const page = await browser.newPage();
page.setDefaultTimeout(120_000);

const problems = [];
page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
page.on("pageerror", (error) => problems.push(error.message));
page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));

/** Checks the page in both themes and at both widths. */
async function audit() {
  await page.waitForLoadState();
  assert.equal(await page.locator("main img").count(), 0, "text became markup");
  await page.evaluate(require("axe-core").source);
  for (const [colorScheme, width] of [["dark", 390], ["light", 1440]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    const where = `${page.url()} (${colorScheme}, ${width})`;
    const { violations } = await page.evaluate(() => axe.run({ preload: false }));
    problems.push(...violations.map(({ id, nodes }) => `${where}: ${id} at ${nodes[0].html}`));
    const pageWidth = await page.evaluate(() => document.documentElement.scrollWidth);
    if (pageWidth > width) problems.push(`${where}: ${pageWidth} pixels wide`);
  }
}

const link = (name) => page.getByRole("link", { name }).first();
const sees = (text) => page.getByText(text).first().waitFor();

async function press(key) {
  const before = page.url();
  await page.keyboard.press(key);
  await page.waitForURL((now) => now.href !== before);
}

await page.goto(url);
await audit();
await link(markup).click();
await link("Failed").click();
await page.waitForURL(/outcome=failed/);
assert.equal(await page.locator("[data-row]").count(), 6);
await audit();

await page.keyboard.press("j");
await press("Enter");
await sees("1 of 6 failed");
assert((await page.locator("h1").innerText()).includes(markup));
assert((await page.locator(".assistant").innerText()).includes(markup));
assert.equal(await page.locator("math mtable").count(), 1);
await audit();
await press("j");
await sees("2 of 6 failed");
await press("k");
await press("r");
await sees("\\begin{aligned}");

await link("Runs").click();
await page.getByLabel("Compare strong").check();
await page.getByLabel(`Compare ${markup}`).check();
await page.getByRole("button", { name: "Compare ticked" }).click();
await sees("-0.500");
assert.equal(new URL(page.url()).searchParams.get("a"), "strong");
assert.equal(await page.locator(".sides .transcript").count(), 2);
await audit();

await link("SQL").click();
await page.waitForURL(/sql/);
await page.getByLabel("Query").fill("SELECT count(*) AS n FROM episodes WHERE run = 'strong'");
await press("Control+Enter");
await audit();
const [download] = await Promise.all([page.waitForEvent("download"), link("CSV").click()]);
assert.equal(readFileSync(await download.path(), "utf8"), "n\n12\n");

await page.goto(`${url}/search?q=onerror`);
await audit();
for (const run of ["tools", "user-sim"]) {
  await page.goto(`${url}/runs/${run}`);
  await page.locator("[data-row]").first().click();
  await page.waitForURL(/episodes\//);
  await audit();
}

await page.goto(`${url}/runs/live`);
await page.locator("#config summary").click();
const scored = Number(await page.locator("#scored").innerText());
await page.waitForFunction((before) => document.querySelector("#scored").innerText > before, scored);
assert(await page.locator("#config table").isVisible(), "the page was loaded afresh");

await browser.close();
console.log(JSON.stringify({ problems }));
