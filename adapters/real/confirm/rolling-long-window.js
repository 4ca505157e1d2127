import { setTimeout as sleep } from "node:timers/promises";
import { InMemoryRateLimiter } from "rolling-rate-limiter";
import { conclude } from "./support.js";

const limiter = new InMemoryRateLimiter({ interval: 30 * 86_400_000, maxInInterval: 1 });
await limiter.limit("a");
await sleep(20);
conclude({
  right: { blocked: true },
  faulty: { blocked: false },
  observed: { blocked: await limiter.limit("a") },
});
