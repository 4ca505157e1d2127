import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { CheckFailed, check } from "../src/check.js";
import { command, needsBinary } from "./support.js";

const BARE = new URL("../../examples/bare.js", import.meta.url);

test("a right store passes, and the report comes back", needsBinary, async () => {
  const report = await check(BARE, { seed: 7, cases: 30, ignore: ["bounded memory"], timeout: "30s" });
  assert.deepEqual([report.verdict, report.seed, report.subjects[0].name], ["pass", 7, "bare-javascript"]);
});

test("a wrong store fails with the harness's report", needsBinary, async (t) => {
  const save = mkdtempSync(join(tmpdir(), "ratetwin-test-"));
  t.after(() => rmSync(save, { recursive: true }));
  const stuck = command(`serve({ name: "stuck", open() {}, hit: () => 1 })`);
  const error = await check(stuck, { seed: 1, save }).catch((error) => error);
  assert.ok(error instanceof CheckFailed);
  assert.equal(error.verdict, "fail");
  assert.equal(error.report.subjects[0].failures[0].calls, 2);
  assert.ok(error.message.includes(error.report.subjects[0].failures[0].rule));
  assert.equal(readdirSync(save).length, 1);
});

test("a mistake in the adapter is inconclusive, and is named", needsBinary, async () => {
  const misspelt = command(`serve({ name: "t", open() {}, hit: () => ({ total: 1 }) })`);
  await assert.rejects(check(misspelt), { verdict: "inconclusive", message: /hit returned 'total'/ });
});

test("a misspelt option is refused", async () => {
  await assert.rejects(check(BARE, { keep_going: true }), /no option "keep_going"/);
});

test("a missing binary is named", async (t) => {
  const { env } = process;
  t.after(() => Object.assign(process, { env }));
  process.env = { ...env, RATETWIN_BIN: join(tmpdir(), "no-such-ratetwin") };
  await assert.rejects(check(BARE), /cannot run .*no-such-ratetwin.*RATETWIN_BIN/);
});
