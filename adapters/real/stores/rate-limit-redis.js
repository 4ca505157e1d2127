import { RedisStore } from "rate-limit-redis";
import { serve } from "ratetwin-adapter";
import { connectRedis } from "../shared/redis-client.js";
import { variant } from "../shared/variant.js";

const extra = variant("peek", "refund", "failed-reload");

serve({
  name: "rate-limit-redis",
  can: ["burst", "clients"],
  profile: { anchor: "first-hit", backend: "redis" },
  async open({ endpoint, namespace, window_ms }) {
    const client = await connectRedis(endpoint);
    const store = new RedisStore({
      prefix: `${namespace}:`,
      sendCommand: (command, ...args) =>
        /** @type {Promise<import("rate-limit-redis").RedisReply>} */ (client.call(command, ...args)),
    });
    await store.init(/** @type {import("express-rate-limit").Options} */ ({ windowMs: window_ms }));
    return { client, store };
  },
  close: ({ client }) => client.disconnect(),
  async hit({ store }, { key }) {
    // The store keeps a failed reload of its script for good, so start another for it.
    if (extra !== "failed-reload") {
      store.incrementScriptSha = store.incrementScriptSha.catch(() => store.loadIncrementScript());
    }
    const { totalHits, resetTime } = await store.increment(key);
    return { count: totalHits, reset_at: resetTime };
  },
  forget: ({ store }, { key }) => store.resetKey(key),
  ...(extra === "peek" && { peek: async ({ store }, { key }) => (await store.get(key))?.totalHits ?? 0 }),
  ...(extra === "refund" && { refund: ({ store }, { key }) => store.decrement(key) }),
});
