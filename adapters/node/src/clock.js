import { Schedule } from "./schedule.js";
import { installTimers } from "./timers.js";

const STUCK_AFTER_MS = 500;
const STUCK_HINT =
  "ratetwin-adapter: this call set a timer and has not returned. Fake timers run only between calls; " +
  'if the store waits for one, pass `fake: "date"` to `serve`.';

/** The process's clock, under the scenario's control. */
export class Clock {
  #fake;
  #schedule = new Schedule();
  /** The date less the monotonic time. Only a step back changes it. */
  #offset = Date.now() - this.#schedule.now;
  /** @type {{ timersBefore: number, polls: number } | undefined} */
  #call;

  /** @param {"all" | "date" | "none"} fake */
  constructor(fake) {
    if (!["all", "date", "none"].includes(fake)) {
      throw new TypeError(`\`fake\` is "all", "date" or "none", not "${fake}"`);
    }
    this.#fake = fake;
  }

  install() {
    if (this.#fake === "none") return;
    installDate(() => this.#offset + this.#schedule.now);
    if (this.#fake === "date") return;
    setInterval(() => this.#hintIfStuck(), STUCK_AFTER_MS).unref();
    installMonotonic(() => this.#schedule.now);
    installTimers(this.#schedule);
  }

  /**
   * Starts afresh, dropping the timers that the last store left.
   * @param {number} now
   */
  restartAt(now) {
    this.#schedule.restart();
    this.#offset = now - this.#schedule.now;
  }

  /**
   * A step back moves the date alone, as a correction of the system's clock does.
   * @param {number} now
   */
  async moveTo(now) {
    const ms = now - this.#offset - this.#schedule.now;
    if (ms > 0) await this.#schedule.advance(ms);
    else this.#offset += ms;
  }

  /**
   * Makes a call, and explains on standard error if it seems to wait for a fake timer.
   * @template T
   * @param {() => Promise<T>} call
   */
  async watch(call) {
    this.#call = { timersBefore: this.#schedule.added, polls: 0 };
    try {
      return await call();
    } finally {
      this.#call = undefined;
    }
  }

  #hintIfStuck() {
    const call = this.#call;
    if (call && ++call.polls === 2 && this.#schedule.added > call.timersBefore) console.error(STUCK_HINT);
  }
}

/** @param {() => number} now */
function installDate(now) {
  // Patched in place, so that a module that holds the real `Date` reads the fake time too.
  Date.now = now;
  globalThis.Date = new Proxy(Date, {
    apply: (RealDate) => new RealDate(now()).toString(),
    construct: (RealDate, args, subclass) =>
      Reflect.construct(RealDate, args.length > 0 ? args : [now()], subclass),
  });
  Date.prototype.constructor = Date;
}

/** @param {() => number} now */
function installMonotonic(now) {
  /** @type {(since?: [number, number]) => [number, number]} */
  const hrtime = ([seconds, nanoseconds] = [0, 0]) => {
    const elapsed = bigint() - BigInt(seconds) * 1_000_000_000n - BigInt(nanoseconds);
    return [Number(elapsed / 1_000_000_000n), Number(elapsed % 1_000_000_000n)];
  };
  const bigint = () => BigInt(now()) * 1_000_000n;
  performance.now = now;
  process.uptime = () => now() / 1000;
  process.hrtime = Object.assign(hrtime, { bigint });
}
