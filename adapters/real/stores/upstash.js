import { Ratelimit } from "@upstash/ratelimit";
import { serve } from "ratetwin-adapter";
import { connectRedis } from "../shared/redis-client.js";
import { upstashLimiter } from "../shared/upstash.js";
import { choice, variant } from "../shared/variant.js";

/** @import { Adapter, Opening, Profile } from "ratetwin-adapter" */
/** @import { RatelimitConfig } from "@upstash/ratelimit" */

const extra = variant("cached", "cost", "cache");
const fixedWindow = extra === "cached" ? Ratelimit.cachedFixedWindow : Ratelimit.fixedWindow;

/**
 * @typedef {object} Design
 * @property {NonNullable<Adapter<unknown>["can"]>} can
 * @property {Profile} profile
 * @property {(opening: Required<Opening>) => RatelimitConfig["limiter"]} make
 */

/** @satisfies {Record<string, Design>} */
const DESIGNS = {
  fixedWindow: {
    can: ["cost"],
    profile: {},
    make: ({ limit, window_ms }) => fixedWindow(limit, `${window_ms} ms`),
  },
  slidingWindow: {
    can: extra === "cost" ? ["cost"] : [],
    profile: { algorithm: "sliding-counter" },
    make: ({ limit, window_ms }) => Ratelimit.slidingWindow(limit, `${window_ms} ms`),
  },
  tokenBucket: {
    can: ["cost", "bucket_size"],
    profile: { algorithm: "token-bucket", refill: "window" },
    make: ({ limit, window_ms, bucket_size }) => Ratelimit.tokenBucket(limit, `${window_ms} ms`, bucket_size),
  },
};

const name = choice("fixedWindow", "slidingWindow", "tokenBucket");
const { can, profile, make } = DESIGNS[name];
const hasCache = extra === "cache" || extra === "cached";

serve({
  name: `@upstash/ratelimit, ${name}`,
  // Each instance has a cache of its own.
  can: hasCache ? can : ["burst", "clients", ...can],
  profile: { ...profile, backend: "redis" },
  async open(opening) {
    const client = await connectRedis(opening.endpoint);
    const options = { limiter: make(opening), prefix: opening.namespace };
    return {
      client,
      limiter: upstashLimiter(client, hasCache ? options : { ...options, ephemeralCache: false }),
    };
  },
  close: ({ client }) => client.disconnect(),
  async hit({ limiter }, { key, cost }) {
    const { success, remaining, reset, pending } = await limiter.limit(key, { rate: cost });
    await pending;
    return { allowed: success, remaining, reset_at: reset };
  },
  forget: ({ limiter }, { key }) => limiter.resetUsedTokens(key),
});
