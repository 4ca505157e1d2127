// Monotonic virtual time, and the callbacks that wait for it.
//
// This is not @sinonjs/fake-timers because that library either runs every repeat of an interval or
// runs each timer once, out of its time, and a jump of centuries needs something between the two.

/** Never 0, which caches take for "no time recorded". */
const UPTIME_AT_OPEN_MS = 1000;

/** How often a timer repeats within one move before it skips to its last repeat. */
const MAX_REPEATS = 100;

/** How long a call may wait for something else before it is taken to be waiting for an older timer. */
export const PATIENCE_MS = 250;

/**
 * @typedef {object} Entry
 * @property {number} due
 * @property {number} order
 * @property {number} repeats how many callbacks in a row led to it, within the move that made it
 * @property {number} wait how long the call that set it would have to wait for it
 * @property {(() => void) | undefined} run absent once cancelled or run early
 */

/** @type {(a: Entry, b: Entry) => boolean} */
const before = (a, b) => a.due < b.due || (a.due === b.due && a.order < b.order);

/** A tick waits for every promise callback that is ready, and for those that they make ready. */
const promisesSettled = () => new Promise((resolve) => process.nextTick(resolve));

export class Schedule {
  now = UPTIME_AT_OPEN_MS;
  #added = 0;
  /** @type {Entry[]} */
  #heap = [];
  /**
   * What the call in progress has set, kept apart since it most likely waits for these.
   * @type {Entry[] | undefined}
   */
  #held;
  #waited = 0;
  #target = 0;
  #repeats = 0;

  restart() {
    this.now = UPTIME_AT_OPEN_MS;
    this.#heap = [];
    this.#held &&= [];
  }

  beginCall() {
    this.#held = [];
  }

  endCall() {
    for (const entry of this.#held ?? []) if (entry.run) this.#push(entry);
    this.#held = undefined;
    this.#waited = 0;
  }

  get callHasTimers() {
    return this.#held?.some((entry) => entry.run) ?? false;
  }

  /** Whether the clock has passed an entry that has not run. */
  get hasLate() {
    return (this.#first()?.due ?? Infinity) <= this.now;
  }

  runLate() {
    while (this.hasLate) this.#pop().run?.();
  }

  /** The likeliest entry to wake the call in progress: how much longer it takes, and a way to run it. */
  awaited() {
    const choices = (this.#held ?? [])
      .filter((entry) => entry.run)
      .map((entry) => ({ entry, wait: entry.wait }));
    const older = this.#first();
    // An older entry more likely ends a window, which must not happen early.
    if (older)
      choices.push({ entry: older, wait: Math.max(older.due - this.now, choices.length && PATIENCE_MS) });
    if (choices.length === 0) return undefined;
    const { entry, wait } = choices.reduce((a, b) => (b.wait < a.wait ? b : a));
    const run = () => {
      const callback = entry.run;
      entry.run = undefined;
      this.#waited = Math.max(this.#waited, wait);
      callback?.();
    };
    return { ms: Math.max(wait - this.#waited, 0), run };
  }

  /**
   * @param {number} delay at least 1
   * @param {() => void} run
   */
  add(delay, run) {
    let due = this.now + delay;
    const inThisMove = this.#repeats > 0 && due <= this.#target;
    if (inThisMove && this.#repeats >= MAX_REPEATS) due = this.#target - ((this.#target - due) % delay);
    const repeats = inThisMove ? this.#repeats : 0;
    /** @type {Entry} */
    const entry = { due, order: this.#added++, repeats, wait: this.#waited + delay, run };
    if (this.#held) this.#held.push(entry);
    else this.#push(entry);
    return entry;
  }

  /**
   * Runs what falls due in the next `ms`, in order and each at its own time, or now if that has passed.
   * @param {number} ms
   */
  async advance(ms) {
    this.#target = this.now + ms;
    while (this.#heap.length > 0 && this.#heap[0].due <= this.#target) {
      const { due, repeats, run } = this.#pop();
      if (!run) continue;
      this.now = Math.max(this.now, due);
      this.#repeats = repeats + 1;
      run();
      await promisesSettled();
    }
    this.#repeats = 0;
    this.now = this.#target;
  }

  /** @returns {Entry | undefined} */
  #first() {
    while (this.#heap.length > 0 && !this.#heap[0].run) this.#pop();
    return this.#heap.length > 0 ? this.#heap[0] : undefined;
  }

  /** @param {Entry} entry */
  #push(entry) {
    const heap = this.#heap;
    let at = heap.length;
    for (let parent = (at - 1) >> 1; at > 0 && before(entry, heap[parent]); parent = (at - 1) >> 1) {
      heap[at] = heap[parent];
      at = parent;
    }
    heap[at] = entry;
  }

  #pop() {
    const heap = this.#heap;
    const first = heap[0];
    const last = /** @type {Entry} */ (heap.pop());
    if (heap.length === 0) return first;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && before(heap[child + 1], heap[child])) child++;
      if (!before(heap[child], last)) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = last;
    return first;
  }
}
