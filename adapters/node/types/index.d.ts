// Field names are those of the wire protocol. Times are milliseconds since the Unix epoch.

/** How a store differs from the contract on purpose. A declared difference is no fault. */
export interface Profile {
  /** The twin that judges it. `"gcra"` and `"leaky-bucket"` are other names for `"token-bucket"`. */
  algorithm?:
    | "fixed-window"
    | "token-bucket"
    | "gcra"
    | "leaky-bucket"
    | "sliding-log"
    | "sliding-counter"
    | "any";
  /** Whether a bucket earns all the time, a whole token at a time, or `limit` tokens every window. */
  refill?: "continuous" | "token" | "window";
  /** What a new bucket holds. */
  starts?: "full" | "empty";
  /** Where windows start. Under `"per-key"`, each key has a grid of its own. */
  anchor?: "epoch" | "first-hit" | "per-key";
  /** Which window holds the instant at which one ends. */
  boundary?: "new" | "old";
  /** Whether a hit over the limit is counted. */
  charges?: "all" | "admitted";
  /** Which windows a refused `check` is charged to. */
  policy_charges?: "in-order" | "each" | "all-or-nothing";
  /** How far off it may be in any elapsed time. */
  clock_slack_ms?: number;
  /** How much longer than needed `retry_after_ms` may be. */
  retry_slack_ms?: number;
  /** How far `reset_at` may be from the true end. */
  reset_slack_ms?: number;
  window_min_ms?: number;
  window_max_ms?: number;
  window_step_ms?: number;
  limit_min?: number;
  limit_max?: number;
  /** The earliest clock that it is given. */
  time_min_ms?: number;
  /** The latest clock that it is given. */
  time_max_ms?: number;
  /** The most time that one case covers. */
  span_max_ms?: number;
  bucket_size_max?: number;
  /** The longest that an empty bucket may take to fill. */
  fill_max_ms?: number;
  /** `"plain"` keys are 1 to 32 lower-case letters and digits. Under `"one"` it has no keys. */
  keys?: "any" | "plain" | "one";
  /** Longer keys may be refused, but never confused. */
  key_max_bytes?: number;
  /** Past this many distinct keys, any key may be forgotten. */
  capacity?: number;
  /** While this many keys are live, a new one may get an error that counts nothing. */
  ceiling?: number;
  /** How long after its window an entry may still show in `size`. */
  retain_ms?: number;
  /** The server that the harness supplies as `endpoint`. `"tcp"` is a proxy before your own `server`. */
  backend?: "dynamodb" | "redis" | "tcp";
  /** Under `"tcp"`, the loopback server that the proxy stands before, such as `"127.0.0.1:5432"`. */
  server?: string;
  /** A backend entry expires within this many window lengths, plus a minute, of its window's end. */
  expiry_max_windows?: number;
  /** It copes with a clock that steps back. */
  backward?: boolean;
  /** How far its clients' clocks may differ. */
  skew_ms?: number;
  /** How late a request may reach the backend. */
  late_ms?: number;
  /** It answers DynamoDB's key-range throttles by reading, refusing a flood and remembering. */
  flood_aware?: boolean;
  /** Being flood-aware, it also remembers ordinary refusals and reports a malformed count. */
  hardened?: boolean;
  /** A call returns within this time, whatever the backend does. */
  deadline_ms?: number;
  /** The largest cost of one hit. */
  cost_max?: number;
  /** Its clock cannot be controlled. */
  real_clock?: boolean;
  /** For this long after a fault, a call may fail having counted nothing. */
  cooldown_ms?: number;
  /** Backend entries whose names start with one of these are no counters. */
  other_prefixes?: readonly string[];
  /** How long it really waits for the backend's reply. */
  reply_timeout_ms?: number;
  /** It is meant to run on Redis Cluster. */
  cluster?: boolean;
}

/** What an empty store is made from. */
export interface Opening {
  /** New at each opening, for stores that share a server. */
  namespace: string;
  window_ms: number;
  limit: number;
  now: number;
  /** Which of `clients` instances this is. */
  client: number;
  clients: number;
  /** The backend's loopback URL, such as `tcp://127.0.0.1:PORT`, or empty when the profile names no backend. */
  endpoint: string;
  /** The most tokens that a bucket holds. `open` always gets it: `limit`, unless `can` names `bucket_size`. */
  bucket_size?: number;
  /** How long a refusal bars its key. `open` always gets it: 0, unless `can` names `block`. */
  block_ms?: number;
}

export interface Call {
  key: string;
  now: number;
  /** Always 1 unless `can` names `cost`. */
  cost: number;
}

export type Window = "perMin" | "per10Min" | "perHour" | "perDay" | "perWeek" | "perMonth";

export interface PolicyCall extends Call {
  policy: Partial<Record<Window, number>>;
}

/**
 * Whichever of these the store knows. A fixed window gives at least one of `count`, `allowed` and
 * `remaining`. Any other gives `allowed`.
 */
export interface Answer {
  count?: number | bigint | null | undefined;
  allowed?: boolean | undefined;
  remaining?: number | bigint | undefined;
  reset_at?: number | bigint | Date | undefined;
  /** On a refusal, how long until the same hit would be allowed. */
  retry_after_ms?: number | bigint | undefined;
}

/** A limiter's decision. A refusal names its window, that window's cap and its end. */
export interface Decision {
  allowed: boolean;
  window?: Window | undefined;
  limit?: number | undefined;
  reset_at?: number | bigint | Date | undefined;
  retry_after_ms?: number | bigint | undefined;
}

type Awaitable<T> = T | PromiseLike<T>;

/** Each optional function that is present declares the ability of the same name. */
export interface Adapter<Store> {
  name: string;
  profile?: Profile;
  /** The abilities that have no function of their own. `burst` brings `overlap` with it. */
  can?: readonly ("burst" | "clients" | "cost" | "bucket_size" | "block")[];
  /**
   * What follows the scenario's clock: `"date"`, `"clocks"` for the monotonic ones too, or `"all"` for
   * timers as well. The default is `"none"` under `real_clock`, `"date"` with a `backend` (`"clocks"` if it
   * has a `cooldown_ms`), and otherwise `"all"`.
   */
  fake?: "all" | "clocks" | "date" | "none";
  /** Runs once, on the real clock, when the input ends or on SIGTERM. */
  cleanup?(): unknown;
  /** Makes an empty store. It is called once for each client. */
  open(opening: Required<Opening>): Awaitable<Store>;
  close?(store: NoInfer<Store>): unknown;
  /** Counts an attempt. A number is the count, and a boolean says whether it is allowed. */
  hit?(store: NoInfer<Store>, call: Call): Awaitable<Answer | number | bigint | boolean>;
  /** Decides an attempt over several windows, in place of `hit`. It declares `policy`. */
  check?(store: NoInfer<Store>, call: PolicyCall): Awaitable<Decision | true>;
  /** The key's count, 0 for no hits. */
  peek?(store: NoInfer<Store>, call: Call): Awaitable<number | bigint>;
  /** Takes one hit back. */
  refund?(store: NoInfer<Store>, call: Call): unknown;
  /** Drops one key. */
  forget?(store: NoInfer<Store>, call: Call): unknown;
  /** Drops every key. */
  reset?(store: NoInfer<Store>): unknown;
  /** How many entries it holds. */
  size?(store: NoInfer<Store>): Awaitable<number | bigint>;
}

/** Throw this for a failure that certainly counted nothing. After any other, the call may have counted. */
export class NotApplied extends Error {}

/** Answers the harness on standard input and output, and ends the process when the input ends. */
export function serve<Store>(adapter: Adapter<Store>): Promise<never>;
