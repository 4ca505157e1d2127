// Broken on purpose: another hit can come between the two calls. Copy store.js instead.

import { DurableObject } from "cloudflare:workers";

/** @typedef {{ count: number, endsAt: number }} Window */

export class Counter extends DurableObject {
  /** @returns {Promise<Window | undefined>} */
  read() {
    return this.ctx.storage.get("window");
  }

  /** @param {Window} window */
  write(window) {
    return this.ctx.storage.put("window", window);
  }
}

/**
 * @param {{ COUNTERS: DurableObjectNamespace<Counter> }} env
 * @param {string} key
 * @param {number} windowMs
 */
export async function hit({ COUNTERS }, key, windowMs, now = Date.now()) {
  const endsAt = now - (now % windowMs) + windowMs;
  const counter = COUNTERS.getByName(JSON.stringify([windowMs, key]));
  const held = await counter.read();
  const window = { count: held?.endsAt === endsAt ? held.count + 1 : 1, endsAt };
  await counter.write(window);
  return window;
}
