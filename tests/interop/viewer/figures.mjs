// Goes from a run's figures to their episodes.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { audit, button, link, page, scenario, sees, url } from "./driver.mjs";

async function lists(episodes) {
  await sees(`Download ${episodes} episodes`);
  assert.equal(await page.locator("[data-row]").count(), episodes);
}

/** The pairs of labels in `chart` that lie on each other. */
function collisions(chart) {
  const boxes = [...chart.querySelectorAll("text")].map((text) => text.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return boxes.flatMap((a, at) => boxes.slice(0, at).filter((b) => meet(a, b))).length;
}

await scenario(async () => {
  await page.goto(`${url}/runs/r`);
  await page.locator("#scorings summary").click();
  await link("Next").click();
  await sees("Changes 21–40 of 46");
  await link(/^Scoring 1/).click();
  await sees("This is scoring 1");

  await page.locator("#breakdown summary").click();
  await page.getByLabel("Field").selectOption("level");
  await button("Break down").click();
  await page.locator("#groups").getByRole("link", { name: "1", exact: true }).click();
  await lists(16);
  await link("Reward 0: 8 episodes").click();
  await lists(8);
  await page.getByLabel("Order").selectOption("newest");
  await button("Filter").click();
  await page.waitForURL(/sort=newest/);
  await lists(8);
  await audit();

  const [download] = await Promise.all([page.waitForEvent("download"), link("CSV").click()]);
  assert.equal(download.suggestedFilename(), "r-results-scoring-1-filtered.csv");
  assert.equal(readFileSync(await download.path(), "utf8").trim().split("\n").length, 1 + 8);
  await link("level: 1").click();
  await lists(22);

  await page.goto(`${url}/runs/many`);
  for (const width of [320, 1000, 1440]) {
    await page.setViewportSize({ width, height: 900 });
    assert.equal(await page.locator(".curve").evaluate(collisions), 0, `at ${width} pixels`);
  }
});
