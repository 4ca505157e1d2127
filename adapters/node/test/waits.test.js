// Late timers, and calls that wait for a timer.

import assert from "node:assert/strict";
import { test } from "node:test";
import { hit, LISTEN, observe, open, terminate } from "./support.js";

const late = hit(7000, { late_timers: true });

for (const call of [late, { op: "burst", hits: [late] }]) {
  test(`late timers run after the ${call.op}, in order, and before the next call`, () => {
    const setup = `setTimeout(note("b"), 7000); setTimeout(note("a"), 5000); setTimeout(note("c"), 7001)`;
    const seen = observe(setup, [open(), call, hit(8000)], { each: `await null; note("hit")()` });
    assert.deepEqual(seen, ["hit7000", "a7000", "b7000", "c7001", "hit8000"]);
  });
}

test("a late interval runs once and goes on from then, as in Node", () => {
  assert.deepEqual(observe("setInterval(note(), 2000)", [open(), late, hit(9500)]), [7000, 9000]);
});

for (const [when, before] of Object.entries({ alone: "", "beside a socket": LISTEN })) {
  test(`a call may wait for a late timer, ${when}`, () => {
    const each = `${before}; await globalThis.due; note()()`;
    assert.deepEqual(observe("globalThis.due = promised.setTimeout(5000)", [open(), late], { each }), [7000]);
  });
}

test("a call may wait for timers that are not due, its own or older, while the clock stands still", () => {
  const each = `await globalThis.due; let done; setTimeout(() => done = true, 5);
    while (!done) await promised.setTimeout(1); note()()`;
  const requests = [open(), hit(1), hit(2, { late_timers: true })];
  assert.deepEqual(observe("globalThis.due = promised.setTimeout(9)", requests, { each }), [1, 2]);
});

test("a call that sleeps does not end a window early", () => {
  const each = "await promised.setTimeout(5); setTimeout(note(), 3)";
  assert.deepEqual(observe("setTimeout(note(), 2)", [open(), hit(1), hit(9)], { each }), [2, 4]);
});

test("a slow call does not end a window early", () => {
  const early = "const sleep = promised.setTimeout";
  const each = "if (call.now === 1) await sleep(600)";
  assert.deepEqual(observe("setTimeout(note(), 2)", [open(), hit(1), hit(9)], { early, each }), [2]);
});

test("beside a socket, scheduler.wait and AbortSignal.timeout still end", () => {
  const each = `${LISTEN}; await promised.scheduler.wait(2);
    await new Promise((done) => AbortSignal.timeout(2).onabort = done); note()()`;
  assert.deepEqual(observe("", [open(), hit(7)], { each }), [7]);
});

test("beside a socket, a call that waits for any other timer is explained", async () => {
  const source = `const { error } = console; console.error = (hint) => error(globalThis.hint = hint);
    serve({ name: "t", open() {}, cleanup: () => error(hint),
      async hit() { ${LISTEN}; await new Promise((done) => setTimeout(done, 1)) } })`;
  assert.match((await terminate(source, [open(), hit()])).log, /fake: "clocks"/);
});
