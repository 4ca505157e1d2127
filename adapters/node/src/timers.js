// Node's timer functions, on a virtual schedule.

import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers";
import timerPromises from "node:timers/promises";
import { promisify } from "node:util";

/** @import { Entry, Schedule } from "./schedule.js" */
/** @import { Waits } from "./waits.js" */
/** @typedef {{ signal?: AbortSignal }} Options */
/** @typedef {(...args: unknown[]) => void} Callback */

const LONGEST_DELAY_MS = 2 ** 31 - 1;

/** Far from the numbers of real timers, which the same functions clear. */
const FIRST_ID = 1e12;

/**
 * The timers that have been turned into numbers.
 * @type {Map<string, Timeout>}
 */
const numbered = new Map();
let nextId = FIRST_ID;

/**
 * Node runs a timer whose delay does not fit 32 bits after 1 ms, and stores have been caught by it.
 * @param {unknown} delay
 */
function milliseconds(delay) {
  const wanted = Number(delay);
  return wanted >= 1 && wanted <= LONGEST_DELAY_MS ? Math.trunc(wanted) : 1;
}

/** @param {AbortSignal | undefined} signal */
function abortError(signal) {
  const error = new Error("The operation was aborted", { cause: signal?.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

/**
 * Returns a function that puts the old properties back.
 * @param {[object, Record<string, unknown>][]} changes
 */
function replace(changes) {
  const undo = changes.map(([owner, fakes]) => {
    const reals = Object.fromEntries(Object.keys(fakes).map((name) => [name, Reflect.get(owner, name)]));
    Object.assign(owner, fakes);
    return () => Object.assign(owner, reals);
  });
  syncBuiltinESMExports();
  return () => {
    for (const restore of undo) restore();
    syncBuiltinESMExports();
  };
}

class Timeout {
  #start;
  /** @type {Entry | undefined} */
  #entry;
  #cleared = false;
  #hasRef = true;
  #id = nextId++;

  /**
   * @param {Schedule} schedule
   * @param {boolean} repeats
   * @param {Callback} callback
   * @param {unknown} delay
   * @param {unknown[]} args
   */
  constructor(schedule, repeats, callback, delay, args) {
    if (typeof callback !== "function") throw new TypeError("a timer's callback must be a function");
    const ms = milliseconds(delay);
    const fire = () => {
      if (repeats) this.refresh();
      else numbered.delete(String(this.#id));
      callback.apply(this, args);
    };
    this.#start = () => schedule.add(ms, fire);
    this.refresh();
  }

  refresh() {
    if (this.#entry) this.#entry.run = undefined;
    this.#entry = this.#cleared ? undefined : this.#start();
    return this;
  }

  close() {
    this.#cleared = true;
    numbered.delete(String(this.#id));
    return this.refresh();
  }

  ref() {
    this.#hasRef = true;
    return this;
  }

  unref() {
    this.#hasRef = false;
    return this;
  }

  hasRef() {
    return this.#hasRef;
  }

  [Symbol.toPrimitive]() {
    numbered.set(String(this.#id), this);
    return this.#id;
  }

  [Symbol.dispose]() {
    this.close();
  }
}

/**
 * Returns a function that makes timers real again.
 * @param {Schedule} schedule
 * @param {Waits} waits
 */
export function installTimers(schedule, waits) {
  const { setTimeout: setRealTimeout, setInterval: setRealInterval, clearTimeout: clearReal } = globalThis;
  const realTimeoutSignal = AbortSignal.timeout;
  let isReleased = false;

  /** @param {Timeout | Parameters<typeof clearTimeout>[0]} timer */
  function clear(timer) {
    if (timer instanceof Timeout) timer.close();
    else if (typeof timer !== "object" && numbered.has(String(timer))) numbered.get(String(timer))?.close();
    else clearReal(timer);
  }

  /** @typedef {(callback: Callback, delay?: number, ...args: unknown[]) => Timeout | NodeJS.Timeout} Start */

  /** @type {(repeats: boolean) => Start} */
  const starter =
    (repeats) =>
    (callback, delay, ...args) =>
      // A module that was imported in the meantime may have kept this function.
      isReleased
        ? (repeats ? setRealInterval : setRealTimeout)(callback, delay, ...args)
        : new Timeout(schedule, repeats, callback, delay, args);

  /**
   * A timer that also keeps real time while the call that set it lasts, as one that guards a socket must.
   * @type {Start}
   */
  const startOnBothClocks = (callback, delay) => {
    const fire = () => {
      timer.close();
      clearReal(real);
      callback();
    };
    const timer = starter(false)(fire, delay);
    const real = waits.inRealTime(milliseconds(delay), fire);
    return timer;
  };

  /** @type {(start: Start) => (delay?: number, value?: unknown, options?: Options) => Promise<unknown>} */
  const sleeper =
    (start) =>
    (delay, value, { signal } = {}) =>
      new Promise((resolve, reject) => {
        const timer = start(() => {
          signal?.removeEventListener("abort", abort);
          resolve(value);
        }, delay);
        function abort() {
          timer.close();
          reject(abortError(signal));
        }
        if (signal?.aborted) abort();
        else signal?.addEventListener("abort", abort, { once: true });
      });
  const sleep = sleeper(starter(false));

  /** @type {(delay?: number, value?: unknown, options?: Options) => AsyncGenerator<unknown>} */
  async function* ticks(delay, value, { signal } = {}) {
    let unread = 0;
    let wake = () => {};
    const abort = () => wake();
    const timer = starter(true)(() => {
      unread++;
      wake();
    }, delay);
    signal?.addEventListener("abort", abort);
    try {
      while (!signal?.aborted) {
        if (unread === 0) await new Promise((resolve) => (wake = () => resolve(undefined)));
        for (; unread > 0; unread--) yield value;
      }
      throw abortError(signal);
    } finally {
      timer.close();
      signal?.removeEventListener("abort", abort);
    }
  }

  /** @param {number} delay */
  function timeoutSignal(delay) {
    // Node refuses this delay, in its own words.
    if (delay !== delay >>> 0) return realTimeoutSignal(delay);
    const controller = new AbortController();
    const abort = () =>
      controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    startOnBothClocks(abort, delay);
    return controller.signal;
  }

  /** @type {(delay?: number, options?: Options) => Promise<unknown>} */
  const wait = (delay, options) => sleeper(startOnBothClocks)(delay, undefined, options);

  const starters = {
    setTimeout: Object.assign(starter(false), { [promisify.custom]: sleep }),
    setInterval: starter(true),
  };
  // These stay for good, since they clear both kinds of timer.
  for (const owner of [globalThis, timers])
    Object.assign(owner, { clearTimeout: clear, clearInterval: clear });
  const restore = replace([
    [globalThis, starters],
    [timers, starters],
    [timerPromises, { setTimeout: sleep, setInterval: ticks }],
    [timerPromises.scheduler, { wait }],
    [AbortSignal, { timeout: timeoutSignal }],
  ]);
  return () => {
    isReleased = true;
    restore();
  };
}
