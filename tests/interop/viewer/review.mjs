import assert from "node:assert/strict";
import { audit, button, expectProblem, link, page, press, scenario, sees, url } from "./driver.mjs";

/** Presses a key, and waits for the page that it leads to. */
async function reach(key, text) {
  await press(key);
  await sees(text);
}

await scenario(async () => {
  expectProblem(/status of 401/);
  await page.goto(`${url}/runs/base`);
  await link("Review").click();
  await page.locator("[name=token]").fill("secret");
  await page.keyboard.press("Enter");
  await sees("Label a random sample");
  await audit();

  await reach("d", "Episode 1 of 4");
  await audit();
  assert.doesNotMatch(await page.locator("main").innerText(), /passed|failed|Reward/);
  await reach("1", "Episode 2 of 4");
  await page.keyboard.type("nNo 1 or 0");
  await page.keyboard.press("Escape");
  await reach("0", "Episode 3 of 4");
  await reach("j", "Episode 4 of 4");
  await page.keyboard.type("v0.5");
  await reach("Enter", "3 of 4 labelled");
  await reach("j", "Episode 3 of 4");
  await reach("1", "4 of 4 labelled");

  await reach("u", "Corrected mean");
  await page.getByText("Where the two differ").click();
  await audit();
  await page.getByRole("row", { name: "No 1 or 0" }).getByRole("link").click();
  await page.getByText("Label correct").click();
  await audit();
  await button("Yes").click();
  await page.locator("#labels del").waitFor();
});
