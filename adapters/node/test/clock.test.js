import assert from "node:assert/strict";
import { test } from "node:test";
import { hit, LISTEN, observe, open, talk } from "./support.js";

const YEAR_9000 = Date.UTC(9000, 0);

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

for (const options of ['fake: "date",', 'fake: "clocks",', 'profile: { backend: "redis" },']) {
  test(`timers are real with ${options}`, () => {
    const each = `${LISTEN}; await promised.setTimeout(2); note()()`;
    assert.deepEqual(observe("", [open(), hit(7)], { each, options }), [7]);
  });
}

test("under real_clock nothing is faked", () => {
  const before = Date.now();
  const [seen] = observe("note()()", [open(), hit()], { options: "profile: { real_clock: true }," });
  assert.ok(seen >= before);
});

test("Intl formats the request's time when it is given none", () => {
  const early = `const intl = new Intl.DateTimeFormat("en", { year: "numeric", timeZone: "UTC" }), { format } = intl`;
  const each =
    "seen.push(format(), intl.formatToParts()[0].value, intl.format(0), intl.formatToParts(0)[0].value)";
  assert.deepEqual(observe("", [open(), hit(YEAR_9000)], { early, each }), ["9000", "9000", "1970", "1970"]);
});

test("Temporal tells the request's time", () => {
  const source = `serve({ name: "t", open() {}, hit: () => ({
    count: Temporal.Now.instant().epochMilliseconds, remaining: Temporal.Now.plainDateISO("UTC").year }) })`;
  const flags = "Temporal" in globalThis ? [] : ["--harmony-temporal"];
  const { replies } = talk(source, [open(), hit(YEAR_9000)], flags);
  assert.deepEqual(replies[1], { count: YEAR_9000, remaining: 9000 });
});

for (const options of ['fake: "all",', 'fake: "clocks",', 'profile: { backend: "redis", cooldown_ms: 9 },']) {
  test(`with ${options} every clock follows, though it was taken before serve`, () => {
    const early = `import { performance as hooked } from "node:perf_hooks"; import { uptime } from "node:os";
      const { now } = Date, Kept = Date, bound = performance.now.bind(performance), { hrtime } = process,
        { bigint } = hrtime, ran = process.uptime`;
    const each = `seen.push(now(), +new Kept(), hooked.timeOrigin + hooked.now(),
      bound(), hrtime(), Number(bigint()), ran(), uptime())`;
    assert.deepEqual(observe("", [open(5000), hit(5500)], { early, each, options }), [
      ...[5500, 5500, 5500],
      ...[1500, [1, 5e8], 1.5e9, 1.5, 1.5],
    ]);
  });
}

test("scheduler.wait and AbortSignal.timeout follow the clock", () => {
  const setup = `promised.scheduler.wait(70_000).then(note("waited"));
    AbortSignal.timeout(80_000).onabort = ({ target }) => note(target.reason.name)()`;
  assert.deepEqual(observe(setup, [open(), hit(99_000)]), ["waited70000", "TimeoutError80000"]);
});

test("a promised interval keeps its beat while its reader is busy, and can be aborted", () => {
  const setup = `(async () => {
    for await (const _ of promised.setInterval(40, 0, { signal: AbortSignal.timeout(100) })) {
      note("tick")(); await promised.setTimeout(7) } })().catch((error) => note(error.name)())`;
  assert.deepEqual(observe(setup, [open(), hit(999)]), ["tick40", "tick80", "AbortError100"]);
});
