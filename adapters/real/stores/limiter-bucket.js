import { TokenBucket } from "limiter";
import { serve } from "ratetwin-adapter";

serve({
  name: "limiter, TokenBucket",
  can: ["cost", "bucket_size"],
  profile: { algorithm: "token-bucket", starts: "empty", keys: "one" },
  open: ({ bucket_size, limit, window_ms }) =>
    new TokenBucket({ bucketSize: bucket_size, tokensPerInterval: limit, interval: window_ms }),
  hit(bucket, { cost }) {
    const allowed = bucket.tryRemoveTokens(cost);
    if (cost > bucket.bucketSize) return { allowed };
    const retry_after_ms = allowed ? undefined : bucket.getWaitTime(cost);
    return { allowed, remaining: Math.floor(bucket.content), retry_after_ms };
  },
});
