// Describes what was thrown together with what caused it.

import { inspect, types } from "node:util";

const MAX_ERRORS = 10;

/** The harness keeps the first 2,000 characters, and the last cause matters most. */
const SHARED_CHARACTERS = 1950;

/**
 * Outermost first, and each error once.
 * @param {unknown} thrown
 */
export function describe(thrown) {
  /** @type {Map<unknown, string>} */
  const seen = new Map();
  const pending = [thrown];
  while (pending.length > 0 && seen.size < MAX_ERRORS) {
    const error = pending.pop();
    if (seen.has(error)) continue;
    const { text, causes } = read(error);
    seen.set(error, text);
    pending.push(...causes.reverse());
  }
  const room = seen.size === 1 ? Infinity : SHARED_CHARACTERS / seen.size;
  const texts = [...seen.values()].map((text) => (text.length > room ? `${text.slice(0, room)}…` : text));
  if (pending.length > 0) texts.push("…");
  // Half a surrogate pair, as in a message that cuts a key short, is not valid in UTF-8.
  return texts.join(": ").replace(/\p{Surrogate}/gu, "\uFFFD");
}

/**
 * @param {unknown} error
 * @returns {{ text: string, causes: unknown[] }}
 */
function read(error) {
  try {
    // An error from another realm, such as a `vm` context, is no instance of this one's `Error`.
    if (!(error instanceof Error || types.isNativeError(error))) return { text: inspect(error), causes: [] };
    const { name, message, cause } = error;
    const members = "errors" in error && Array.isArray(error.errors) ? error.errors.slice(0, MAX_ERRORS) : [];
    return {
      text: message ? `${name}: ${message}` : `${name}`,
      causes: cause === undefined || cause === null ? members : [...members, cause],
    };
  } catch {
    return { text: "an error that cannot be read", causes: [] };
  }
}
