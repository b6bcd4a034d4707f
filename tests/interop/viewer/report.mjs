import assert from "node:assert/strict";

import { args, audit, button, link, page, scenario, sees, url } from "./driver.mjs";

await scenario(async () => {
  await page.goto(url);
  await link("ck-* exam").click();
  await sees("Fell at step 400");
  await audit();
  await page.locator(".charts").getByRole("link", { name: "Step 500" }).first().click();
  await page.waitForURL(/runs\/ck-500\?field=subject&value=biology/);
  await link("Curve").click();
  await link("subject biology").click();
  await sees("B is worse");

  await page.goto(url);
  await link("sweep").click();
  await audit();
  for (const row of [0, 5]) await page.getByRole("checkbox").nth(row).check();
  await button("Compare ticked").click();
  await sees("B minus A");

  await page.context().setOffline(true);
  for (const file of args) {
    const requests = [];
    page.on("request", (request) => requests.push(request.url()));
    await page.goto(file);
    await sees("Transcripts");
    assert.deepEqual(requests, [file]);
    assert.equal(await page.locator("[href], button, input, select, form, script").count(), 0);
    await audit();
  }
});
