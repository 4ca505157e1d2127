import { DurableObject } from "cloudflare:workers";

// How long after its window an idle key's storage is deleted.
const KEEP_MS = 3_600_000;

/** One key's count. */
export class Counter extends DurableObject {
  /** @param {number} windowMs */
  async hit(windowMs, now = Date.now()) {
    const endsAt = now - (now % windowMs) + windowMs;
    // No other call starts while this one awaits storage. Await nothing else before the put.
    /** @type {{ count: number, endsAt: number } | undefined} */
    const held = await this.ctx.storage.get("window");
    const window = held && held.endsAt >= endsAt ? held : { count: 0, endsAt };
    window.count++;
    await this.ctx.storage.put("window", window);
    if (window !== held) await this.ctx.storage.setAlarm(Date.now() + (endsAt - now) + KEEP_MS);
    return window;
  }

  async alarm() {
    // A hit that came just before has opened a new window, and set a new alarm.
    if ((await this.ctx.storage.getAlarm()) === null) await this.ctx.storage.deleteAll();
  }
}

/**
 * Counts a hit in its fixed window.
 * @param {{ COUNTERS: DurableObjectNamespace<Counter> }} env
 * @param {string} key
 * @param {number} windowMs
 * @param {number} [now] by default, the object's own time
 */
export function hit({ COUNTERS }, key, windowMs, now) {
  // JSON escapes a lone surrogate, which would not survive as text.
  return COUNTERS.getByName(JSON.stringify([windowMs, key])).hit(windowMs, now);
}
