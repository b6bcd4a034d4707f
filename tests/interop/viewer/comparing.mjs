// Compares two runs that share no key and no prompt.
import { audit, button, link, page, press, scenario, sees, url } from "./driver.mjs";

await scenario(async () => {
  await page.goto(`${url}/compare?a=a&b=b`);
  await sees("no scored task in common");
  await page.getByLabel("Pair by").selectOption("n");
  await button("Compare").click();
  await sees("B is worse");

  await page.locator("#breakdown summary").click();
  await page.getByLabel("Field").selectOption("topic");
  await button("Break down").click();
  await link("odd").click();
  await page.waitForURL(/value=odd/);
  await audit();
  await press("r");
  await press("j");
  await sees("What is 3 + 3, please?");
  await sees("It is **-1**.");
});
