import assert from "node:assert/strict";
import { test } from "node:test";
import { hello, hit, open, talk } from "./support.js";

const EVERYTHING = `serve({
  name: "all", can: ["cost", "burst"], profile: { anchor: "first-hit", cost_max: 9 },
  open: () => new Map(),
  hit: (map, { key, cost }) => map.set(key, (map.get(key) ?? 0) + cost).get(key),
  peek: async (map, { key }) => map.get(key) ?? 0,
  refund: (map, { key }) => map.set(key, map.get(key) - 1),
  forget: (map, { key }) => map.delete(key),
  reset: (map) => map.clear(),
  size: (map) => map.size,
});`;

const answering = (hit) => `serve({ name: "t", open() {}, hit: ${hit} });`;

test("functions declare abilities", () => {
  assert.deepEqual(talk(EVERYTHING, [hello]).replies, [
    {
      protocol: 1,
      name: "all",
      can: ["size", "peek", "refund", "forget", "reset", "cost", "burst", "overlap"],
      profile: { anchor: "first-hit", cost_max: 9 },
    },
  ]);
});

test("each request reaches its function", () => {
  const script = [
    [open(), {}],
    [hit(0, { cost: 3 }), { count: 3 }],
    [hit(0, { key: "b", unknown: true }), { count: 1 }],
    [hit(0, { op: "refund" }), {}],
    [hit(0, { op: "peek" }), { count: 2 }],
    [hit(0, { op: "forget" }), {}],
    [{ op: "size" }, { size: 1 }],
    [{ op: "reset" }, {}],
    [{ op: "size" }, { size: 0 }],
  ];
  const [requests, replies] = [0, 1].map((side) => script.map((pair) => pair[side]));
  assert.deepEqual(talk(EVERYTHING, requests).replies, replies);
});

test("a limiter gets its policy, in a burst too", () => {
  const source = `serve({ name: "t", open() {},
    check: (_, { policy }) => ({ allowed: false, window: "perMin", limit: policy.perMin, reset_at: 60000 }) });`;
  const call = { key: "a", now: 0, policy: { perMin: 7 } };
  const refusal = { allowed: false, window: "perMin", limit: 7, reset_at: 60000 };
  const { replies } = talk(source, [hello, open(), { op: "check", ...call }, { op: "burst", hits: [call] }]);
  assert.deepEqual(replies[0].can, ["policy"]);
  assert.deepEqual(replies.slice(2), [refusal, { replies: [refusal] }]);
});

test("each client has a store, which is closed at the next open and at the end", () => {
  const source = `serve({ name: "t", open: async ({ client, endpoint }) => ({ client, endpoint }),
    hit: (store) => store.client, close: (store) => console.error(store.client, store.endpoint) });`;
  const { replies, log } = talk(source, [
    open(0, { clients: 2, endpoint: "x" }),
    hit(0, { client: 1 }),
    open(0, { endpoint: "y" }),
  ]);
  assert.deepEqual(replies[1], { count: 1 });
  assert.equal(log, "0 x\n1 x\n0 y\n");
});

test("a burst's hits overlap, and fail one by one", () => {
  const source = `let count = 0;${answering(`async (_, { key }) => {
    if (key === "bad") throw new Error("no");
    const read = count; await null; return count = read + 1 }`)}`;
  const { replies } = talk(source, [open(), { op: "burst", hits: [hit(), hit(0, { key: "bad" }), hit()] }]);
  assert.deepEqual(replies[1].replies, [{ count: 1 }, { error: "Error: no" }, { count: 1 }]);
});

test("a burst's entries overlap whatever their op, and each has that op's reply", () => {
  const source = `let begun = 0; const meet = async () => { begun++; await null; return begun };
    serve({ name: "t", open() {}, hit: async () => ({ remaining: await meet() }), peek: meet, refund: meet,
      async forget(_, { key }) { await meet(); throw new NotApplied(key) } });`;
  const hits = [undefined, "hit", "peek", "refund", "forget"].map((op) => hit(0, { op }));
  assert.deepEqual(talk(source, [open(), { op: "burst", hits }]).replies[1].replies, [
    { remaining: 5 },
    { remaining: 5 },
    { count: 5 },
    {},
    { error: "NotApplied: a", applied: false },
  ]);
});

test("a profile reaches the harness as it was written", () => {
  const profile = { boundry: "old", other_prefixes: ["stats"], cluster: false };
  const source = `serve({ name: "t", profile: ${JSON.stringify(profile)}, open() {}, hit() {} })`;
  assert.deepEqual(talk(source, [hello]).replies[0].profile, profile);
});

for (const [body, reply] of [
  ["return true", { allowed: true }],
  ["return NaN", { count: null }],
  ["return -1.5", { count: -1.5 }],
  ["return { count: 2n, remaining: undefined, reset_at: new Date(9) }", { count: 2, reset_at: 9 }],
  ["throw new RangeError('far')", { error: "RangeError: far" }],
  ["return Promise.reject({ code: 7 })", { error: "{ code: 7 }" }],
  ["throw new NotApplied('long')", { error: "NotApplied: long", applied: false }],
  ["throw new Error('😀😀'.slice(0, 3))", { error: "Error: 😀\uFFFD" }],
]) {
  test(`the reply to: ${body}`, () => {
    assert.deepEqual(talk(answering(`() => { ${body} }`), [open(), hit()]).replies[1], reply);
  });
}

test("a store that fails to open gives an error reply", () => {
  const { replies } = talk(`serve({ name: "t", open() { throw new Error("down") }, hit: () => 1 })`, [
    open(),
    hit(),
  ]);
  assert.deepEqual(replies, [{ error: "Error: down" }, { error: "Error: client 0 is not open" }]);
});

test("a misspelt field is a protocol error, not a field that goes unchecked", () => {
  const { lines } = talk(answering("() => ({ count: 1, resetAt: 5 })"), [open(), hit()]);
  assert.match(lines[1], /^ratetwin-adapter: hit returned 'resetAt'.*reset_at, retry_after_ms$/);
});

for (const [fields, message] of [
  ["open() {}", /either `hit` or `check`/],
  ["open() {}, hit() {}, can: ['peek']", /not "peek"/],
  ["open() {}, hit() {}, fake: 'time'", /not "time"/],
  ["open() {}, hit() {}, cleanup: 3", /`cleanup` must be a function/],
]) {
  test(`refuses to start with: ${fields}`, () => {
    const { status, lines, log } = talk(`serve({ name: "t", ${fields} })`, [hello]);
    assert.deepEqual([status, lines], [1, []]);
    assert.match(log, message);
  });
}

test("stray output goes to the log", () => {
  const source = `console.log("early");${answering(`() => { process.stdout.write("late"); return 1 }`)}`;
  const { replies, log } = talk(source, [open(), hit()]);
  assert.deepEqual([replies, log], [[{}, { count: 1 }], "early\nlate"]);
});

test("any key arrives whole", () => {
  const keys = ["", "\0", "a\rb", "\n", "\u2028\u2029\u0085", "__proto__", "é😀".repeat(100_000)];
  const source = answering("(_, { key }) => ({ count: key })");
  const { replies } = talk(source, [open(), ...keys.map((key) => hit(0, { key }))]);
  assert.deepEqual(
    replies.slice(1),
    keys.map((key) => ({ count: key })),
  );
});

test("replies before a crash are delivered", () => {
  const { replies, status } = talk(answering("(_, { now }) => now ? process.exit(9) : 1"), [
    open(),
    hit(0),
    hit(1),
  ]);
  assert.deepEqual([replies, status], [[{}, { count: 1 }], 9]);
});

test("it exits when its input ends, whatever the store left running", () => {
  assert.equal(talk(`setInterval(() => {}, 1000);${answering("() => 1")}`, [open()]).status, 0);
});

/** @param {string} algorithm */
const declaring = (algorithm) =>
  `serve({ name: "t", profile: { algorithm: "${algorithm}" }, open() {}, hit: () => true })`;

test("an algorithm that the harness lists is declared as it was written", () => {
  const listing = { ...hello, algorithms: ["fixed-window", "token-bucket"] };
  for (const algorithm of ["token-bucket", "gcra", "leaky-bucket"]) {
    assert.deepEqual(talk(declaring(algorithm), [listing]).replies[0].profile, { algorithm });
  }
});

test("an algorithm that the harness does not list is an error", () => {
  for (const request of [hello, { ...hello, algorithms: ["fixed-window"] }]) {
    const { error } = talk(declaring("gcra"), [request]).replies[0];
    assert.match(error, /does not know the algorithm "gcra", only fixed-window/);
    assert.equal(talk(declaring("fixed-window"), [request]).replies[0].error, undefined);
  }
});

test("an opening has a bucket size and a block", () => {
  const source = `serve({ name: "t", can: ["bucket_size", "block"], hit: () => true,
    open: ({ bucket_size, block_ms }) => console.error(bucket_size, block_ms) })`;
  const { replies, log } = talk(source, [hello, open(0, { bucket_size: 9, block_ms: 70 }), open()]);
  assert.deepEqual(replies[0].can, ["bucket_size", "block"]);
  assert.equal(log, "9 70\n5 0\n");
});

test("a refusal may give a wait", () => {
  for (const op of ["hit", "check"]) {
    const source = `const waits = [0, 7n, undefined];
      serve({ name: "t", open() {}, ${op}: () => ({ allowed: false, retry_after_ms: waits.shift() }) })`;
    const call = hit(0, { op });
    assert.deepEqual(talk(source, [open(), call, call, call]).replies.slice(1), [
      { allowed: false, retry_after_ms: 0 },
      { allowed: false, retry_after_ms: 7 },
      { allowed: false },
    ]);
  }
});
