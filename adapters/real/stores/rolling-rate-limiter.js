import { createRequire } from "node:module";
import { serve } from "ratetwin-adapter";
import { InMemoryRateLimiter } from "rolling-rate-limiter";
import { variant } from "../shared/variant.js";

const extra = variant("long-windows", "bare-keys");
const prefix = extra === "bare-keys" ? "" : "id ";

// Its clock is a native module, which the helper cannot fake.
createRequire(import.meta.url)("microtime").now = () => Date.now() * 1000;

serve({
  name: "rolling-rate-limiter, memory",
  can: ["burst"],
  profile: {
    algorithm: "sliding-log",
    charges: "all",
    ...(extra !== "long-windows" && { window_max_ms: 2 ** 31 - 1 }),
  },
  open: ({ limit, window_ms }) => new InMemoryRateLimiter({ interval: window_ms, maxInInterval: limit }),
  async hit(limiter, { key }) {
    const { blocked, actionsRemaining, millisecondsUntilAllowed } = await limiter.limitWithInfo(prefix + key);
    return {
      allowed: !blocked,
      remaining: actionsRemaining,
      retry_after_ms: blocked ? millisecondsUntilAllowed : undefined,
    };
  },
  forget: (limiter, { key }) => limiter.clear(prefix + key),
});
