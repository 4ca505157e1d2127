import { Ratelimit } from "@upstash/ratelimit";

/** @import { RatelimitConfig } from "@upstash/ratelimit" */

/**
 * A limiter on stock Redis, in place of Upstash's service. Each script's first line names a flag that only
 * Upstash knows, so it is sent without that line, and never by its hash.
 * @param {import("ioredis").Redis} client
 * @param {Omit<RatelimitConfig, "redis">} options
 */
export function upstashLimiter(client, options) {
  /** @type {unknown} */
  const redis = {
    evalsha: () => Promise.reject(new Error("NOSCRIPT")),
    /** @type {(script: string, keys: string[], args: (string | number)[]) => Promise<unknown>} */
    eval: (script, keys, args) => client.eval(script.replace(/^#!.*/, ""), keys.length, ...keys, ...args),
  };
  return new Ratelimit({
    redis: /** @type {RatelimitConfig["redis"]} */ (redis),
    enableTelemetry: false,
    ...options,
  });
}
