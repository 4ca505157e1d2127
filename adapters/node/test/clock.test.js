import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { command, hit, open, talk } from "./support.js";

const YEAR_9000 = Date.UTC(9000, 0);

/** Runs `setup` at each open, and returns what it had put in `seen` by the last request. */
function observe(setup, requests, { each = "", options = "" } = {}) {
  const source = `
    import * as timers from "node:timers";
    import * as promised from "node:timers/promises";
    const EarlyDate = Date;
    const seen = [];
    const note = (label) => () => seen.push(label ? label + Date.now() : Date.now());
    serve({ name: "t", ${options} open() { ${setup} },
      async hit() { ${each}; throw new Error(JSON.stringify(seen)) } });`;
  return JSON.parse(talk(source, requests).replies.at(-1).error.replace("Error: ", ""));
}

test("every way to read the date gives the request's time", () => {
  const each = `seen.push(Date.now(), EarlyDate.now(), +new Date(), +new (class extends Date {})(),
    Date.parse(Date()), +new Date(7), new EarlyDate() instanceof Date, new Date().constructor === Date)`;
  assert.deepEqual(observe("", [open(), hit(5000)], { each }), [5000, 5000, 5000, 5000, 5000, 7, true, true]);
});

test("a step back moves the date, but neither monotonic time nor timers", () => {
  const each =
    "seen.push([Date.now(), performance.now(), Number(process.hrtime.bigint()), process.hrtime([1, 1])])";
  assert.deepEqual(observe("setTimeout(note(), 30)", [open(100), hit(120), hit(50), hit(60)], { each }), [
    [120, 1020, 1020e6, [0, 19_999_999]],
    [50, 1020, 1020e6, [0, 19_999_999]],
    60,
    [60, 1030, 1030e6, [0, 29_999_999]],
  ]);
});

test("timers run in order, each at its own time, up to the call's instant", () => {
  const delays = Array.from({ length: 500 }, (_, index) => 1 + ((index * 7919) % 400));
  const setup = `for (const [index, delay] of ${JSON.stringify(delays)}.entries())
    setTimeout((index) => seen.push([Date.now(), index]), delay, index)`;
  const due = delays.map((delay, index) => [delay, index]).filter(([delay]) => delay <= 300);
  assert.deepEqual(
    observe(setup, [open(), hit(17), hit(300)]),
    due.sort(([a], [b]) => a - b),
  );
});

test("timers can be cleared and refreshed", () => {
  const setup = `clearTimeout(setTimeout(note("object"), 1)); clearInterval(+setInterval(note("number"), 1));
    const late = setTimeout(note("refreshed"), 10).unref(); setTimeout(() => late.refresh(), 5);
    const self = timers.setInterval(() => { note("once")(); timers.clearInterval(self) }, 2); clearTimeout(undefined)`;
  assert.deepEqual(observe(setup, [open(), hit(99)]), ["once2", "refreshed15"]);
});

test("promised timers follow the clock", () => {
  const setup = `(async () => { for await (const _ of promised.setInterval(40)) note("tick")() })();
    const stop = new AbortController(); setTimeout(() => stop.abort(), 5);
    promised.setTimeout(9, 0, { signal: stop.signal }).catch((error) => note(error.name)())`;
  assert.deepEqual(observe(setup, [open(), hit(99)]), ["AbortError5", "tick40", "tick80"]);
});

test("a delay past 32 bits is 1 ms, as in Node", () => {
  const setup = `setTimeout(note("fits"), 2 ** 31 - 1); setTimeout(note("overflows"), 2 ** 31)`;
  assert.deepEqual(observe(setup, [open(), hit(2 ** 32)]), ["overflows1", `fits${2 ** 31 - 1}`]);
});

for (const [kind, setup] of Object.entries({
  "an interval": "setInterval(note(), 1000)",
  "a timer that sets itself again": "(function again() { setTimeout(() => { note()(); again() }, 1000) })()",
  "a loop that sleeps": "(async () => { for (;;) { await promised.setTimeout(1000); note()() } })()",
})) {
  test(`over centuries, ${kind} runs its first repeats and its last, and keeps its phase`, () => {
    const first = Array.from({ length: 100 }, (_, index) => 1000 * (index + 1));
    const seen = observe(`setInterval(() => {}, 1); ${setup}`, [
      open(),
      hit(YEAR_9000 + 5),
      hit(YEAR_9000 + 2000),
    ]);
    assert.deepEqual(seen, [...first, YEAR_9000, YEAR_9000 + 1000, YEAR_9000 + 2000]);
  });
}

test("an open may start lower, and drops the last store's timers", () => {
  assert.deepEqual(observe("setTimeout(note(), 10)", [open(YEAR_9000), open(3), hit(YEAR_9000 + 99)]), [13]);
});

for (const options of ['fake: "date",', 'profile: { backend: "redis" },']) {
  test(`timers are real with ${options}`, () => {
    const each = "await promised.setTimeout(2); note()()";
    assert.deepEqual(observe("", [open(), hit(7)], { each, options }), [7]);
  });
}

test("under real_clock nothing is faked", () => {
  const before = Date.now();
  const [seen] = observe("note()()", [open(), hit()], { options: "profile: { real_clock: true }," });
  assert.ok(seen >= before);
});

test("a call that waits for a fake timer is explained", { timeout: 60_000 }, async (t) => {
  const [program, ...args] = command(
    `serve({ name: "t", open() {}, hit: () => new Promise((done) => setTimeout(done, 1)) })`,
  );
  const child = spawn(program, args);
  t.after(() => child.kill());
  child.stdin.write(`${JSON.stringify(open())}\n${JSON.stringify(hit())}\n`);
  assert.match(String(await once(child.stderr, "data")), /fake: "date"/);
});
