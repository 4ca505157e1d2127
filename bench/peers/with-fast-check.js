// The store-beside-twin test as a fast-check user would write it. Prints its figures as JSON.
import fc from "fast-check";

const LENGTH = 24;
const RUNS = 20_000;

/** @typedef {(key: string, now: number) => number} Hit */

/**
 * A store that holds one window. With `lateness` 1 it keeps the boundary instant in the old one.
 * @param {number} windowMs
 * @param {number} lateness
 * @returns {Hit}
 */
function openStore(windowMs, lateness) {
  let [end, held] = [-1, new Map()];
  return (key, now) => {
    if (now >= end + lateness) [end, held] = [now - (now % windowMs) + windowMs, new Map()];
    const count = 1 + (held.get(key) ?? 0);
    held.set(key, count);
    return count;
  };
}

/**
 * @param {number} windowMs
 * @returns {Hit}
 */
function openTwin(windowMs) {
  const held = new Map();
  return (key, now) => {
    const name = `${Math.floor(now / windowMs)}/${key}`;
    const count = 1 + (held.get(name) ?? 0);
    held.set(name, count);
    return count;
  };
}

/**
 * Stays, nudges, lands on or beside the next boundary, or leaps.
 * @param {number} now
 * @param {number} windowMs
 * @param {number} move
 * @param {number} nudge
 */
function moved(now, windowMs, move, nudge) {
  if (move < 2) return now + move * nudge;
  return move < 5 ? now - (now % windowMs) + windowMs + move - 3 : now + 2 * windowMs + nudge;
}

/**
 * @param {number} lateness
 * @param {number} minLength
 * @param {number} seed
 */
function campaign(lateness, minLength, seed) {
  const step = fc.tuple(fc.constantFrom(..."abcde"), fc.nat(5), fc.nat(999));
  const steps = fc.array(step, { minLength, maxLength: LENGTH, size: "max" });
  let calls = 0;
  const agrees = fc.property(fc.constantFrom(1_000, 10_000, 60_000), steps, (windowMs, script) => {
    const [store, twin] = [openStore(windowMs, lateness), openTwin(windowMs)];
    let now = 0;
    for (const [key, move, nudge] of script) {
      now = moved(now, windowMs, move, nudge);
      calls += 1;
      if (store(key, now) !== twin(key, now)) return false;
    }
    return true;
  });
  const began = performance.now();
  const { failed } = fc.check(agrees, { seed, numRuns: RUNS });
  if (failed !== lateness > 0) throw new Error(`the wrong verdict with seed ${seed}`);
  return { calls, ms: performance.now() - began };
}

/** @param {(seed: number) => number} figure */
function medianOverSeeds(figure) {
  return [1, 2, 3, 4, 5].map(figure).sort((one, other) => one - other)[2];
}

// Finding goes first, because a failing test does not start with a warm JIT.
const findMs = medianOverSeeds((seed) => campaign(1, 0, seed).ms);
const callsASecond = medianOverSeeds((seed) => {
  const { calls, ms } = campaign(0, LENGTH, seed);
  return (1_000 * calls) / ms;
});
console.log(JSON.stringify({ calls_a_second: callsASecond, find_ms: findMs }));
