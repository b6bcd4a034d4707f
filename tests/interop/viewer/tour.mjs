// Uses every page as a reader would.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { args, audit, link, page, press, scenario, sees, url } from "./driver.mjs";

const [markup] = args;

await scenario(async () => {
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
  assert.equal(await page.locator("main img").count(), 0);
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
  const hasRisen = (before) => document.querySelector("#scored").innerText > before;
  await page.waitForFunction(hasRisen, scored);
  assert(await page.locator("#config table").isVisible(), "the page was loaded afresh");
});
