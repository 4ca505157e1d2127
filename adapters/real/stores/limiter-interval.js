// A hit must fit both a token bucket and a fixed window, so it is checked as `any`.
// `--with remaining` adds `getTokensRemaining`, which by design reads only the bucket.

import { RateLimiter } from "limiter";
import { serve } from "ratetwin-adapter";
import { variant } from "../shared/variant.js";

const extra = variant("remaining");

serve({
  name: "limiter, RateLimiter",
  can: ["cost"],
  profile: { algorithm: "any", keys: "one" },
  open: ({ limit, window_ms }) => new RateLimiter({ tokensPerInterval: limit, interval: window_ms }),
  hit(limiter, { cost }) {
    const allowed = limiter.tryRemoveTokens(cost);
    const canWait = !allowed && cost <= limiter.tokenBucket.bucketSize;
    return {
      allowed,
      remaining: extra === "remaining" ? Math.floor(limiter.getTokensRemaining()) : undefined,
      retry_after_ms: canWait ? limiter.getWaitTime(cost) : undefined,
    };
  },
});
