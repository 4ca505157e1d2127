import { RateLimiterMemory } from "rate-limiter-flexible";
import { conclude } from "./support.js";

const limiter = new RateLimiterMemory({ points: 5, duration: 1 });
await limiter.consume("a");
// Blocks the event loop past the window's end, as a busy process does.
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100);
conclude({ right: 0, faulty: 1, observed: (await limiter.get("a"))?.consumedPoints ?? 0 });
