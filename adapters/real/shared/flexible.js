// What the stores of rate-limiter-flexible have in common.
//
// `reward` is not offered as `refund`: it grants points, so it goes below zero on purpose.

import { RateLimiterRes } from "rate-limiter-flexible";

/** @import { Call } from "ratetwin-adapter" */
/** @typedef {{ limiter: import("rate-limiter-flexible").RateLimiterAbstract }} Store */

/** @type {(store: Store, call: Call) => Promise<import("ratetwin-adapter").Answer>} */
export async function hit({ limiter }, { key, cost, now }) {
  /** @type {(result: RateLimiterRes, allowed: boolean) => import("ratetwin-adapter").Answer} */
  const answer = (result, allowed) => ({
    allowed,
    count: result.consumedPoints,
    remaining: result.remainingPoints,
    reset_at: Math.round(now + result.msBeforeNext),
  });
  try {
    return answer(await limiter.consume(key, cost), true);
  } catch (rejection) {
    if (rejection instanceof RateLimiterRes) return answer(rejection, false);
    throw rejection;
  }
}

/** @type {(store: Store, call: Call) => Promise<number>} */
export const peek = async ({ limiter }, { key }) => (await limiter.get(key))?.consumedPoints ?? 0;

/** @type {(store: Store, call: Call) => Promise<unknown>} */
export const forget = ({ limiter }, { key }) => limiter.delete(key);
