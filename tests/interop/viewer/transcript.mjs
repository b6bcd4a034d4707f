import assert from "node:assert/strict";
import { args, audit, page, scenario, url } from "./driver.mjs";

const box = (selector) => page.locator(selector).first().boundingBox();

await scenario(async () => {
  await page.setViewportSize({ width: 390, height: 700 });
  for (const word of ["needle_system", "needle_reasoning", "needle_argument", "needle_cut"]) {
    await page.goto(`${url}/search?q=${word}`);
    await page.locator("[data-row]").click();
    await page.waitForURL(/episodes/);
    assert.equal(await page.locator("#match").innerText(), word);
    await page.waitForFunction(() => {
      const match = document.querySelector("#match");
      const { x, y, height } = match.getClientRects()[0];
      return document.elementFromPoint(x + 2, y + height / 2) === match;
    });
  }

  await page.goto(`${url}/episodes/${args[0]}`);
  const [verdict, transcript] = [await box("#verdict"), await box(".transcript")];
  assert(verdict.y + verdict.height <= transcript.y, "the verdict comes first on a phone");
  assert.equal(await page.locator(".rollouts a").count(), 64);

  assert.match(await page.locator(".assistant .text").innerText(), /^- 5\n+if x:\n+ {4}deeper\n/);
  const [formula, boxed] = [await box("math"), await box("math .boxed")];
  assert(boxed.x > formula.x && boxed.width < formula.width / 2, "only the 3 is in the box");
  const [whole, part] = [await box("math >> nth=1 >> mn"), await box("math >> nth=1 >> mn >> nth=1")];
  assert(part.x > whole.x + whole.width + 2, "1 1/2 has its space");
  await audit();
});
