import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { describe } from "../src/causes.js";
import { hit, open, talk } from "./support.js";

test("a reply has the chain of causes, errors or not", () => {
  const source = `serve({ name: "t", open() {},
    hit() { throw new NotApplied("db error", { cause: new TypeError("", { cause: { code: 7 } }) }) } })`;
  const error = "NotApplied: db error: TypeError: { code: 7 }";
  assert.deepEqual(talk(source, [open(), hit()]).replies[1], { error, applied: false });
});

test("an aggregate lists its members with their causes", () => {
  const members = [new Error("a", { cause: runInNewContext(`new Error("b")`) }), new Error("c")];
  const error = new AggregateError(members, "all", { cause: new Error("d") });
  assert.equal(describe(error), "AggregateError: all: Error: a: Error: b: Error: c: Error: d");
});

test("a cycle is told once", () => {
  const error = new Error("a");
  error.cause = new Error("b", { cause: error });
  assert.equal(describe(error), "Error: a: Error: b");
});

test("a long message leaves room for its cause, and an endless chain is cut", () => {
  /** @returns {Error} */
  const endless = () => Object.defineProperty(new Error("😀".repeat(1000)), "cause", { get: endless });
  const text = describe(new Error("x".repeat(1e6), { cause: endless() }));
  assert.match(text, /x…: Error: 😀/u);
  assert.ok(text.length <= 2000 && text.isWellFormed());
});

test("an error with no cause is whole", () => {
  assert.equal(describe(new Error("x".repeat(5000))), `Error: ${"x".repeat(5000)}`);
});

test("an error that cannot be read does not hide the rest", () => {
  const cause = Object.defineProperty(new Error(), "message", { get: () => assert.fail() });
  assert.equal(describe(new Error("a", { cause })), "Error: a: an error that cannot be read");
});
