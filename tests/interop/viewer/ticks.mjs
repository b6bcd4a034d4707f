import assert from "node:assert/strict";

import { audit, button, page, scenario, url } from "./driver.mjs";

const box = (run) => page.getByLabel(`Compare ${run}`);

await scenario(async () => {
  await page.goto(url);
  await box("new").check();
  await box("other").check();
  await page.goto(`${url}/?q=old`);
  await box("old").check();
  assert(await button("Compare ticked").isDisabled());
  await audit();
  await button("Also ticked: other").click();
  await page.reload();
  assert(await box("old").isChecked());
  await button("Compare ticked").click();
  await page.waitForURL(`${url}/compare?a=old&b=new`);
});
