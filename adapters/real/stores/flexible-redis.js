import { RateLimiterRedis } from "rate-limiter-flexible";
import { serve } from "ratetwin-adapter";
import { forget, hit, peek } from "../shared/flexible.js";
import { connectRedis } from "../shared/redis-client.js";

serve({
  name: "rate-limiter-flexible, Redis",
  can: ["burst", "clients", "cost"],
  profile: { anchor: "first-hit", boundary: "old", window_step_ms: 1000, backend: "redis" },
  async open({ endpoint, namespace, limit, window_ms }) {
    const client = await connectRedis(endpoint);
    const options = { storeClient: client, keyPrefix: namespace, points: limit, duration: window_ms / 1000 };
    return { client, limiter: new RateLimiterRedis(options) };
  },
  close: ({ client }) => client.disconnect(),
  hit,
  peek,
  forget,
});
