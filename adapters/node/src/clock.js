import { setImmediate as nextTurn } from "node:timers/promises";
import { follow } from "./readings.js";
import { Schedule } from "./schedule.js";
import { installTimers } from "./timers.js";
import { Waits } from "./waits.js";

/** The process's clock, under the scenario's control. */
export class Clock {
  #fake;
  #schedule = new Schedule();
  /** The date less the monotonic time. Only a step back changes it. */
  #offset = Date.now() - this.#schedule.now;
  /** @type {Waits | undefined} */
  #waits;
  #restoreTimers = () => {};

  /** @param {"all" | "clocks" | "date" | "none"} fake */
  constructor(fake) {
    if (!["all", "clocks", "date", "none"].includes(fake)) {
      throw new TypeError(`\`fake\` is "all", "clocks", "date" or "none", not "${fake}"`);
    }
    this.#fake = fake;
  }

  install() {
    if (this.#fake === "none") return;
    const date = () => this.#offset + this.#schedule.now;
    follow(this.#fake === "date" ? { date } : { date, uptime: () => this.#schedule.now });
    if (this.#fake !== "all") return;
    this.#waits = new Waits(this.#schedule);
    this.#restoreTimers = installTimers(this.#schedule, this.#waits);
  }

  /** Gives the process its real time back. */
  release() {
    follow({});
    this.#restoreTimers();
    this.#waits?.endCall();
  }

  /**
   * Starts afresh, dropping the timers that the last store left.
   * @param {number} now
   */
  restartAt(now) {
    this.#schedule.restart();
    this.#waits?.restart();
    this.#offset = now - this.#schedule.now;
  }

  /**
   * Moves to `now` and makes a call. A step back moves the date alone, as a correction of the system's
   * clock does.
   * @template T
   * @param {() => Promise<T>} call
   * @param {number} [now]
   * @param {boolean} [late] whether the timers that fall due on the way run only after the call
   * @param {number} [turns] if so, how many turns of the event loop they get before it all the same
   */
  async during(call, now, late, turns = 0) {
    const schedule = this.#schedule;
    const ms = now === undefined ? 0 : now - this.#offset - schedule.now;
    if (ms <= 0) this.#offset += ms;
    else if (late) schedule.now += ms;
    else await schedule.advance(ms);
    if (turns > 0) await schedule.advance(0);
    for (let turn = 1; turn < turns; turn++) await nextTurn();
    schedule.beginCall();
    this.#waits?.beginCall();
    try {
      return await call();
    } finally {
      this.#waits?.endCall();
      schedule.endCall();
      if (late) await schedule.advance(0);
    }
  }
}
