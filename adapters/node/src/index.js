// Standard output belongs to the protocol from the moment that this module loads, so that what
// later imports print cannot reach the harness.

import { Clock } from "./clock.js";
import { lines } from "./lines.js";
import { Session } from "./session.js";

export { NotApplied } from "./replies.js";

const send = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

/** @type {typeof import("../types/index.js").serve} */
export async function serve(adapter) {
  const { profile = {} } = adapter;
  const clock = new Clock(adapter.fake ?? (profile.real_clock ? "none" : profile.backend ? "date" : "all"));
  const session = new Session(adapter, clock);
  clock.install();
  for await (const batch of lines(process.stdin)) {
    // One write a reply, so that a crash or a hang is put down to the call that caused it.
    for (const line of batch) send(`${await session.answer(line)}\n`);
  }
  await session.close();
  await new Promise((flushed) => send("", flushed));
  // A store's sockets and real timers would keep the process alive.
  process.exit(0);
}
