import { attemptReply, errorReply, Misuse, numeric } from "./replies.js";

/** @import { Adapter, Opening, PolicyCall } from "../types/index.js" */
/** @import { Clock } from "./clock.js" */
/** @typedef {Opening & PolicyCall & { op: string, hits: Request[], algorithms?: string[], late_timers?: boolean, task_turns?: number }} Request */

const OPERATIONS = /** @type {const} */ (["size", "peek", "refund", "forget", "reset"]);
const DECLARED = ["burst", "clients", "cost", "bucket_size", "block"];
const BUCKETS = ["gcra", "leaky-bucket"];

/**
 * Answers requests from an adapter's stores.
 * @template Store
 */
export class Session {
  #adapter;
  #clock;
  /** @type {Store[]} */
  #stores = [];

  /**
   * @param {Adapter<Store>} adapter
   * @param {Clock} clock
   */
  constructor(adapter, clock) {
    if (!adapter.open || !adapter.hit === !adapter.check) {
      throw new TypeError("an adapter needs `open`, and either `hit` or `check`");
    }
    for (const ability of adapter.can ?? []) {
      if (!DECLARED.includes(ability)) {
        throw new TypeError(
          `\`can\` takes ${DECLARED.join(", ")}, not "${ability}"; functions declare the rest`,
        );
      }
    }
    if (adapter.cleanup !== undefined && typeof adapter.cleanup !== "function") {
      throw new TypeError("`cleanup` must be a function");
    }
    this.#adapter = adapter;
    this.#clock = clock;
  }

  /**
   * The line that answers `line`.
   * @param {string} line
   */
  async answer(line) {
    /** @type {Request} */
    const request = JSON.parse(line);
    const calls = request.op === "burst" ? request.hits : [request];
    const now = request.op === "open" ? undefined : calls[0]?.now;
    const late = calls.some((call) => call.late_timers);
    const turns = calls[0]?.task_turns;
    try {
      // An exception in a timer ends the process, as it would on the real clock.
      return JSON.stringify(await this.#clock.during(() => this.#reply(request), now, late, turns));
    } catch (error) {
      if (!(error instanceof Misuse)) throw error;
      // A line that is not JSON makes the run inconclusive, and the harness shows it.
      return `ratetwin-adapter: ${error.message}`;
    }
  }

  async close() {
    for (const store of this.#stores.splice(0)) await this.#adapter.close?.(store);
  }

  /**
   * @param {Request} request
   * @returns {Promise<object>}
   */
  async #reply(request) {
    try {
      switch (request.op) {
        case "hello":
          return this.#hello(request);
        case "open":
          return await this.#open(request);
        case "burst":
          return { replies: await Promise.all(request.hits.map((entry) => this.#replyInBurst(entry))) };
        default:
          return await this.#call(request);
      }
    } catch (thrown) {
      return errorReply(thrown);
    }
  }

  /** @param {Request} entry */
  #replyInBurst({ op = "hit", ...call }) {
    // To a limiter of several windows, a hit is a check.
    return this.#reply({ ...call, op: op === "hit" && this.#adapter.check ? "check" : op });
  }

  /** @param {Request} request */
  #hello({ algorithms = ["fixed-window"] }) {
    const { name, profile, can = [], check, cleanup } = this.#adapter;
    const algorithm = profile?.algorithm ?? "fixed-window";
    // A harness that lists none would judge any store as a fixed window.
    if (!algorithms.includes(BUCKETS.includes(algorithm) ? "token-bucket" : algorithm)) {
      const problem = `this ratetwin does not know the algorithm "${algorithm}", only ${algorithms.join(", ")}`;
      return { protocol: 1, error: `${problem}: check the spelling, or upgrade ratetwin` };
    }
    const implied = [...OPERATIONS.filter((op) => this.#adapter[op]), ...(check ? ["policy"] : [])];
    const abilities = [...implied, ...can, ...(can.includes("burst") ? ["overlap"] : [])];
    return { protocol: 1, name, can: abilities, profile, ...(cleanup && { cleans_up: true }) };
  }

  /** @param {Request} request */
  async #open({
    namespace,
    window_ms,
    limit,
    now,
    clients = 1,
    endpoint = "",
    bucket_size = limit,
    block_ms = 0,
  }) {
    const shared = { namespace, window_ms, limit, now, clients, endpoint, bucket_size, block_ms };
    await this.close();
    this.#clock.restartAt(now);
    for (let client = 0; client < clients; client++) {
      this.#stores.push(await this.#adapter.open({ ...shared, client }));
    }
    return {};
  }

  /** @param {Request} request */
  async #call({ op, key, now, policy, cost = 1, client = 0 }) {
    if (client >= this.#stores.length) throw new Error(`client ${client} is not open`);
    const adapter = this.#adapter;
    const store = this.#stores[client];
    const call = { key, now, cost };
    if (op === "hit" && adapter.hit) return attemptReply(op, await adapter.hit(store, call));
    if (op === "check" && adapter.check)
      return attemptReply(op, await adapter.check(store, { ...call, policy }));
    if (op === "peek" && adapter.peek) return { count: numeric(await adapter.peek(store, call)) };
    if (op === "size" && adapter.size) return { size: numeric(await adapter.size(store)) };
    if (op === "refund" && adapter.refund) await adapter.refund(store, call);
    else if (op === "forget" && adapter.forget) await adapter.forget(store, call);
    else if (op === "reset" && adapter.reset) await adapter.reset(store);
    else throw new Misuse(`this adapter has no ${op}`);
    return {};
  }
}
