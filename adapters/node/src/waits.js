// Keeps a call that waits for a fake timer from hanging.

import { PATIENCE_MS } from "./schedule.js";

/** @import { Schedule } from "./schedule.js" */

const { setTimeout: setRealTimeout, setInterval: setRealInterval, clearTimeout: clearReal } = globalThis;

const STUCK_AFTER_MS = 500;
const ADVICE = 'To leave timers on real time, pass `fake: "clocks"` to `serve`.';
const STUCK_HINT = `ratetwin-adapter: this call set a timer and has not returned, and may be waiting for it. ${ADVICE}`;
const EARLY_HINT = `ratetwin-adapter: a call waited for a timer, so timers ran early while the clock stood still. ${ADVICE}`;

export class Waits {
  #schedule;
  /** @type {{ polls: number, realTimers: NodeJS.Timeout[] } | undefined} */
  #call;
  #hinted = false;

  /** @param {Schedule} schedule */
  constructor(schedule) {
    this.#schedule = schedule;
    setRealInterval(() => this.#hintIfStuck(), STUCK_AFTER_MS).unref();
    process.on("beforeExit", () => this.#unblock());
  }

  restart() {
    this.#hinted = false;
  }

  beginCall() {
    this.#call = { polls: 0, realTimers: [] };
    // With the input set aside, Node says `beforeExit` exactly when nothing else could wake the call.
    process.stdin.unref?.();
    if (this.#schedule.hasLate) this.inRealTime(PATIENCE_MS, () => this.#schedule.runLate());
  }

  endCall() {
    for (const timer of this.#call?.realTimers ?? []) clearReal(timer);
    this.#call = undefined;
    process.stdin.ref?.();
  }

  /**
   * Runs `callback` if the call in progress really lasts `ms` longer.
   * @param {number} ms
   * @param {() => void} callback
   */
  inRealTime(ms, callback) {
    if (!this.#call) return undefined;
    const timer = setRealTimeout(callback, ms).unref();
    this.#call.realTimers.push(timer);
    return timer;
  }

  #unblock() {
    if (!this.#call) return;
    if (this.#schedule.hasLate) {
      this.inRealTime(0, () => this.#schedule.runLate())?.ref();
      return;
    }
    const awaited = this.#schedule.awaited();
    if (!awaited) {
      // The call hangs, and the harness should see just that.
      process.stdin.ref?.();
      return;
    }
    this.inRealTime(awaited.ms, () => {
      if (!this.#hinted) console.error(EARLY_HINT);
      this.#hinted = true;
      awaited.run();
    })?.ref();
  }

  #hintIfStuck() {
    if (this.#call && ++this.#call.polls === 2 && this.#schedule.callHasTimers) console.error(STUCK_HINT);
  }
}
