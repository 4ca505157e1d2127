// Standard output belongs to the protocol from the moment that this module loads, so that what
// later imports print cannot reach the harness.

import { Clock } from "./clock.js";
import { Ending } from "./ending.js";
import { lines } from "./lines.js";
import { Session } from "./session.js";

export { NotApplied } from "./replies.js";

const send = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

/** @param {import("../types/index.js").Profile} [profile] */
function defaultFake({ real_clock, backend, cooldown_ms } = {}) {
  if (real_clock) return "none";
  if (!backend) return "all";
  // A backend's client needs real time-outs, but a circuit breaker may well read a monotonic clock.
  return cooldown_ms ? "clocks" : "date";
}

/** @type {typeof import("../types/index.js").serve} */
export async function serve(adapter) {
  const clock = new Clock(adapter.fake ?? defaultFake(adapter.profile));
  const session = new Session(adapter, clock);
  const ending = new Ending(() => {
    clock.release();
    return adapter.cleanup?.();
  });
  if (adapter.cleanup) ending.guard();
  clock.install();
  try {
    for await (const batch of lines(process.stdin)) {
      for (const line of batch) {
        // One write a reply, so that a crash or a hang is put down to the call that caused it.
        if (!ending.hasBegun) send(`${await session.answer(line)}\n`);
      }
    }
    if (!ending.hasBegun) await clock.during(() => session.close());
    await new Promise((flushed) => send("", flushed));
  } catch (error) {
    if (!adapter.cleanup) throw error;
    return ending.fail(error);
  }
  return ending.exit(0);
}
