// Turns what an adapter's functions return and throw into replies.

import { inspect } from "node:util";
import { describe } from "./causes.js";

export class NotApplied extends Error {
  name = "NotApplied";
}

/** A mistake in the adapter, for which the store must not be blamed. */
export class Misuse extends Error {}

const FIELDS = {
  hit: ["count", "allowed", "remaining", "reset_at", "retry_after_ms"],
  check: ["allowed", "window", "limit", "reset_at", "retry_after_ms"],
};

/**
 * A number for JSON, which writes one that is not finite as `null`.
 * @param {unknown} value
 */
export function numeric(value) {
  return typeof value === "bigint" || value instanceof Date ? Number(value) : (value ?? null);
}

/**
 * @param {"hit" | "check"} op
 * @param {unknown} result
 */
export function attemptReply(op, result) {
  if (typeof result === "boolean") return { allowed: result };
  if (typeof result === "number" || typeof result === "bigint") return { count: numeric(result) };
  const expected = () => `it may return only these fields: ${FIELDS[op].join(", ")}`;
  if (typeof result !== "object" || result === null) {
    throw new Misuse(`${op} returned ${inspect(result)}; ${expected()}`);
  }
  /** @type {Record<string, unknown>} */
  const reply = {};
  for (const [field, value] of Object.entries(result)) {
    // A misspelt field would go unchecked.
    if (!FIELDS[op].includes(field)) throw new Misuse(`${op} returned ${inspect(field)}; ${expected()}`);
    if (value !== undefined) reply[field] = numeric(value);
  }
  return reply;
}

/** @param {unknown} thrown */
export function errorReply(thrown) {
  if (thrown instanceof Misuse) throw thrown;
  const error = describe(thrown);
  return thrown instanceof NotApplied ? { error, applied: false } : { error };
}
