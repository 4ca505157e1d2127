import assert from "node:assert/strict";
import { test } from "node:test";
import { hello, hit, LISTEN, open, talk, terminate } from "./support.js";

const adapter = ({ hook = "", hit = "", close = "" } = {}) => `serve({
  name: "t", open() {}, async hit() { ${hit}; return 1 }, close() { ${close} },
  async cleanup() { await null; ${hook}; console.error("cleaned") } });`;

test("hello says that it cleans up", () => {
  assert.equal(talk(adapter(), [hello]).replies[0].cleans_up, true);
});

test("it runs once, after the last store is closed", () => {
  const { log, status } = talk(adapter({ close: `console.error("closed")` }), [open(), open()]);
  assert.deepEqual([log, status], ["closed\nclosed\ncleaned\n", 0]);
});

test("it runs on the real clock", () => {
  const hook = `${LISTEN}; await new Promise((done) => setTimeout(done, 2)); console.error(Date.now() > 1e12)`;
  assert.equal(talk(adapter({ hook }), [open()]).log, "true\ncleaned\n");
});

for (const [when, parts] of Object.entries({
  "a store fails to close": { close: `throw new Error("broken")` },
  "a timer throws": { hit: `setTimeout(() => { throw new Error("broken") }, 1)` },
  "a promise is left rejected": {
    hit: `Promise.reject(new Error("broken")); await new Promise(setImmediate)`,
  },
})) {
  test(`it runs though ${when}`, () => {
    const { log, status } = talk(adapter(parts), [open(), hit(), hit(9)]);
    assert.match(log, /Error: broken.*cleaned\n$/s);
    assert.equal(status, 1);
  });
}

test("its failure is shown", () => {
  const { log, status } = talk(adapter({ hook: `throw new Error("broken")` }), [hello]);
  assert.match(log, /Error: broken/);
  assert.equal(status, 1);
});

for (const [when, wait] of Object.entries({
  "between calls": "",
  "in a call that hangs": "await new Promise(() => {})",
})) {
  test(`it runs on SIGTERM ${when}`, async () => {
    const run = await terminate(adapter({ hit: `console.error("hit"); ${wait}` }), [open(), hit()]);
    assert.deepEqual(run, { log: "cleaned\n", status: 143 });
  });
}

test("SIGTERM neither cuts it short nor runs it again", () => {
  const hook = `${LISTEN}; console.error("begun");
    await new Promise((done) => process.once("SIGTERM", done).kill(process.pid))`;
  assert.equal(talk(adapter({ hook }), [hello]).log, "begun\ncleaned\n");
});
