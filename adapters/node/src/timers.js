// Node's timer functions, on a virtual schedule.

import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers";
import timerPromises from "node:timers/promises";
import { promisify } from "node:util";

/** @import { Entry, Schedule } from "./schedule.js" */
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
    const wanted = Number(delay);
    // Node runs a timer whose delay does not fit 32 bits after 1 ms, and stores have been caught by it.
    const ms = wanted >= 1 && wanted <= LONGEST_DELAY_MS ? Math.trunc(wanted) : 1;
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

/** @param {Schedule} schedule */
export function installTimers(schedule) {
  const clearReal = clearTimeout;

  /** @param {Timeout | Parameters<typeof clearTimeout>[0]} timer */
  function clear(timer) {
    if (timer instanceof Timeout) timer.close();
    else if (typeof timer !== "object" && numbered.has(String(timer))) numbered.get(String(timer))?.close();
    else clearReal(timer);
  }

  /** @type {(repeats: boolean) => (callback: Callback, delay?: number, ...args: unknown[]) => Timeout} */
  const starter =
    (repeats) =>
    (callback, delay, ...args) =>
      new Timeout(schedule, repeats, callback, delay, args);

  /** @type {(delay?: number, value?: unknown, options?: { signal?: AbortSignal }) => Promise<unknown>} */
  const sleep = (delay, value, { signal } = {}) =>
    new Promise((resolve, reject) => {
      const timer = starter(false)(() => {
        signal?.removeEventListener("abort", abort);
        resolve(value);
      }, delay);
      function abort() {
        timer.close();
        const error = new Error("The operation was aborted", { cause: signal?.reason });
        reject(Object.assign(error, { name: "AbortError", code: "ABORT_ERR" }));
      }
      if (signal?.aborted) abort();
      else signal?.addEventListener("abort", abort, { once: true });
    });

  /** @param {Parameters<typeof sleep>} args */
  async function* ticks(...args) {
    for (;;) yield await sleep(...args);
  }

  const fakes = {
    setTimeout: Object.assign(starter(false), { [promisify.custom]: sleep }),
    setInterval: starter(true),
    clearTimeout: clear,
    clearInterval: clear,
  };
  Object.assign(globalThis, fakes);
  Object.assign(timers, fakes);
  Object.assign(timerPromises, { setTimeout: sleep, setInterval: ticks });
  syncBuiltinESMExports();
}
