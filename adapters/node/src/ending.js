// Ends the process, after the adapter's hook for the end of the run.

import { constants } from "node:os";

export class Ending {
  #cleanUp;
  /** @type {Promise<never> | undefined} */
  #exit;

  /** @param {() => unknown} cleanUp */
  constructor(cleanUp) {
    this.#cleanUp = cleanUp;
  }

  get hasBegun() {
    return this.#exit !== undefined;
  }

  /** Cleans up on a signal or a crash too. */
  guard() {
    for (const signal of /** @type {const} */ (["SIGTERM", "SIGINT"])) {
      process.on(signal, () => this.exit(128 + constants.signals[signal]));
    }
    process.on("uncaughtException", (error) => {
      // With a listener of the adapter's own, the process would have lived.
      if (process.listenerCount("uncaughtException") === 1) this.fail(error);
    });
  }

  /** @param {unknown} error */
  fail(error) {
    console.error(error);
    return this.exit(1);
  }

  /**
   * Only the first call counts, so a signal cannot cut the hook short or run it again.
   * @param {number} status
   */
  exit(status) {
    this.#exit ??= Promise.resolve()
      .then(this.#cleanUp)
      .then(
        // A store's sockets and real timers would keep the process alive.
        () => process.exit(status),
        (error) => {
          console.error(error);
          return process.exit(status || 1);
        },
      );
    return this.#exit;
  }
}
