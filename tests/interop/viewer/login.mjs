import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { args, audit, button, expectProblem, page, scenario, sees, url } from "./driver.mjs";

const [episode, otherUrl] = args;

async function signIn(token) {
  await page.waitForLoadState();
  await page.getByLabel("Token").fill(token);
  await button("Sign in").click();
}

expectProblem(/status of 401/);

await scenario(async () => {
  const deep = `${url}/episodes/${episode}?run=demo&raw=1#m1`;
  await page.goto(deep);
  await signIn("wrong");
  await sees("not this server's token");
  await audit();
  await signIn("one");
  await page.waitForURL(deep);
  await audit();

  await page.goto(`${otherUrl}/api/sql?q=SELECT+7+AS+n&format=csv`);
  const [download] = await Promise.all([page.waitForEvent("download"), signIn("two")]);
  assert.equal(readFileSync(await download.path(), "utf8"), "n\n7\n");

  assert.equal((await page.goto(url)).status(), 200);
  await button("Sign out").click();
  await page.getByLabel("Token").waitFor();
  assert.equal((await page.goto(deep)).status(), 401);
  assert.equal((await page.goto(otherUrl)).status(), 200);
});
