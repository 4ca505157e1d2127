import { Ratelimit } from "@upstash/ratelimit";
import { upstashLimiter } from "../shared/upstash.js";
import { conclude, ownRedis } from "./support.js";

const options = { limiter: Ratelimit.slidingWindow(5, "1000 d") };
const limiter = upstashLimiter(await ownRedis(), { ...options, ephemeralCache: false });
const answers = [await limiter.limit("a", { rate: 6 }), await limiter.limit("a")];
conclude({ right: [false, true], faulty: [false, false], observed: answers.map(({ success }) => success) });
