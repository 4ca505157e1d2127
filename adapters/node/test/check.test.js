import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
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

for (const [place, home] of Object.entries({
  "beside the test": "tests",
  "in the working directory first": ".",
})) {
  test(`a script is found ${place}`, needsBinary, (t) => {
    const cwd = mkdtempSync(join(tmpdir(), "ratetwin-test-"));
    t.after(() => rmSync(cwd, { recursive: true }));
    mkdirSync(join(cwd, "tests"));
    for (const folder of ["tests", home]) {
      const source = `serve({ name: "in ${folder}", open() {}, hit: () => 1 })`;
      writeFileSync(join(cwd, folder, "adapter.mjs"), command(source).at(-1));
    }
    writeFileSync(join(cwd, "runner.mjs"), `import "./tests/it.mjs"`);
    writeFileSync(
      join(cwd, "tests/it.mjs"),
      `import { check } from "${new URL("../src/check.js", import.meta.url)}";
      await check("adapter.mjs", { seed: 1, save: "kept" }).catch((it) => console.log(it.report.subjects[0].name))`,
    );
    const run = spawnSync(process.execPath, ["runner.mjs"], { cwd, encoding: "utf8" });
    assert.equal(run.stdout, `in ${home}\n`, run.stderr);
    assert.ok(existsSync(join(cwd, home, "kept")));
  });
}

test("a pass repeats the warning about a misspelt field", needsBinary, async (t) => {
  const { mock } = t.mock.method(process, "emitWarning", () => {});
  const source = `serve({ name: "t", profile: { boundry: "old" },
    open: ({ window_ms }) => ({ window_ms, counts: new Map() }),
    hit({ window_ms, counts }, { key, now }) {
      const entry = Math.floor(now / window_ms) + ":" + key;
      return counts.set(entry, (counts.get(entry) ?? 0) + 1).get(entry) } })`;
  await check(command(source), { seed: 1, cases: 30 });
  assert.match(mock.calls[0].arguments[0], /boundry.*boundary/);
});

test("verbose prints a pass", needsBinary, async (t) => {
  const { mock } = t.mock.method(console, "log", () => {});
  await check(BARE, { seed: 1, cases: 30, verbose: true });
  assert.match(mock.calls[0].arguments[0], /bare-javascript/);
});

test("options reach the binary, and paths are beside the script", async (t) => {
  const [env, cwd] = [process.env, process.cwd()];
  t.after(() => Object.assign(process, { env }).chdir(cwd));
  process.env = { ...env, RATETWIN_BIN: "echo" };
  process.chdir(fileURLToPath(new URL("..", import.meta.url)));
  const options = { largestCase: 9, waive: "known.json", verbose: true, args: ["--jobs=2"] };
  const { message } = await check("support.js", options).catch((error) => error);
  const known = fileURLToPath(new URL("known.json", import.meta.url));
  assert.ok(message.includes(`check --largest-case=9 --waive=${known} --verbose --jobs=2 --json`), message);
});

test("a profile reaches the binary as JSON", async (t) => {
  const { env } = process;
  t.after(() => Object.assign(process, { env }));
  process.env = { ...env, RATETWIN_BIN: "echo" };
  await assert.rejects(
    check(BARE, { profile: { algorithm: "any" } }),
    /--profile={"algorithm":"any"} --json/,
  );
});
