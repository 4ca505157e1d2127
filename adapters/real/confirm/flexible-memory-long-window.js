import { setTimeout as sleep } from "node:timers/promises";
import { RateLimiterMemory } from "rate-limiter-flexible";
import { conclude } from "./support.js";

const limiter = new RateLimiterMemory({ points: 5, duration: 2_147_484 });
await limiter.consume("a");
await sleep(20);
conclude({ right: 2, faulty: 1, observed: (await limiter.consume("a")).consumedPoints });
