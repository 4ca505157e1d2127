import { InMemoryRateLimiter } from "rolling-rate-limiter";
import { conclude } from "./support.js";

const limiter = new InMemoryRateLimiter({ interval: 60_000, maxInInterval: 1 });
const observed = await limiter.limit("constructor").catch((error) => error.name);
conclude({ right: false, faulty: "TypeError", observed });
