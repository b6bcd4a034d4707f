import assert from "node:assert/strict";

import { audit, button, cue, expectProblem, page, scenario, sees, url } from "./driver.mjs";

const scored = (count) => page.locator("#scored", { hasText: new RegExp(`^${count}$`) }).waitFor();
const status = (word) => page.locator("h1 .status", { hasText: word }).waitFor();
const selected = () => page.evaluate(() => getSelection().toString());
const select = (locator) => locator.evaluate((node) => getSelection().selectAllChildren(node));

expectProblem(/ERR_CONNECTION|ERR_EMPTY_RESPONSE|status of 404/);

await scenario(async () => {
  const runPage = `${url}/runs/live?sort=newest`;
  await page.goto(runPage);
  await scored(6);

  // The figures move on while text is selected, and a fold, the focus and typed text stay.
  await page.locator("#config summary").click();
  const filter = page.locator("input[name=q]");
  await filter.fill("half typed");
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await button("Copy the command").click();
  await page.locator(".command .done").waitFor();
  assert.match(await selected(), /^rollbook resume live --db \//);
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), await selected());
  await cue("resume");
  await scored(10);
  await status("running");
  assert(await page.locator("#config table").isVisible());
  assert.equal(await filter.inputValue(), "half typed");
  await page.locator("#config summary").click();

  // Five rows arrive above the one that is pressed.
  const row = page.locator("[data-row]").first();
  const [target, prompt] = [await row.evaluate((link) => link.href), await row.innerText()];
  await row.hover();
  await page.mouse.down();
  await select(row);
  await cue("finish five");
  await scored(15);
  assert.equal(await selected(), prompt);
  assert.equal(await page.evaluate(() => document.activeElement.href), target);
  await page.mouse.up();
  await page.waitForURL(target);

  await page.goto(runPage);
  await cue("stop the server");
  await sees("out of date");
  await status("unknown");
  await audit();
  await cue("start the server");
  await status("running");
  assert.equal(await page.getByText("out of date").count(), 0);

  await cue("finish the rest");
  await scored(20);
  await status("finished");
  assert.equal(await page.locator(".big").innerText(), "0.800");

  await cue("replay live --env.taskset.task.answer=-1");
  await page.locator(".big", { hasText: "0.200" }).waitFor();
  await page.locator("#scorings").waitFor();
  const updated = await page.locator("main").textContent();
  const loaded = await page.evaluate(async () => {
    const markup = await (await fetch(document.URL)).text();
    return document.createRange().createContextualFragment(markup).querySelector("main").textContent;
  });
  const ageless = (text) => text.replace(/just now|\d+ \w+ ago/g, "");
  assert.equal(ageless(updated), ageless(loaded));

  await cue("rename live gone");
  await sees(/out of date.*no run `live`/);
});
