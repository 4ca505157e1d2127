// Monotonic virtual time, and the callbacks that wait for it.
//
// This is not @sinonjs/fake-timers because that library either runs every repeat of an interval or
// runs each timer once, out of its time, and a jump of centuries needs something between the two.

/** Never 0, which caches take for "no time recorded". */
const UPTIME_AT_OPEN_MS = 1000;

/** How often a timer repeats within one move before it skips to its last repeat. */
const MAX_REPEATS = 100;

/**
 * @typedef {object} Entry
 * @property {number} due
 * @property {number} order
 * @property {number} repeats how many callbacks in a row led to it, within the move that made it
 * @property {(() => void) | undefined} run absent once cancelled
 */

/** @type {(a: Entry, b: Entry) => boolean} */
const before = (a, b) => a.due < b.due || (a.due === b.due && a.order < b.order);

/** A tick waits for every promise callback that is ready, and for those that they make ready. */
const promisesSettled = () => new Promise((resolve) => process.nextTick(resolve));

export class Schedule {
  now = UPTIME_AT_OPEN_MS;
  /** How many entries have ever been added. */
  added = 0;
  /** @type {Entry[]} */
  #heap = [];
  #target = 0;
  #repeats = 0;

  restart() {
    this.now = UPTIME_AT_OPEN_MS;
    this.#heap = [];
  }

  /**
   * @param {number} delay at least 1
   * @param {() => void} run
   */
  add(delay, run) {
    let due = this.now + delay;
    const inThisMove = this.#repeats > 0 && due <= this.#target;
    if (inThisMove && this.#repeats >= MAX_REPEATS) due = this.#target - ((this.#target - due) % delay);
    /** @type {Entry} */
    const entry = { due, order: this.added++, repeats: inThisMove ? this.#repeats : 0, run };
    this.#push(entry);
    return entry;
  }

  /**
   * Runs what falls due in the next `ms`, in order and each at its own time.
   * @param {number} ms
   */
  async advance(ms) {
    this.#target = this.now + ms;
    while (this.#heap.length > 0 && this.#heap[0].due <= this.#target) {
      const { due, repeats, run } = this.#pop();
      if (!run) continue;
      this.now = due;
      this.#repeats = repeats + 1;
      run();
      await promisesSettled();
    }
    this.#repeats = 0;
    this.now = this.#target;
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
