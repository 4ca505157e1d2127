import { conclude, dynamoLimiter } from "./support.js";

const limiter = await dynamoLimiter(
  { points: 5, duration: 3600 },
  { format: 1, settings: { stale_ms: 60_000 } },
);
await limiter.consume("a");
conclude({ right: 1, faulty: 0, observed: (await limiter.get("a"))?.consumedPoints ?? 0 });
