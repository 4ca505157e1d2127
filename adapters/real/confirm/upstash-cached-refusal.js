import { Ratelimit } from "@upstash/ratelimit";
import { upstashLimiter } from "../shared/upstash.js";
import { conclude, ownRedis } from "./support.js";

const limiter = upstashLimiter(await ownRedis(), { limiter: Ratelimit.tokenBucket(5, "1 h", 5) });
const answers = [await limiter.limit("a", { rate: 6 }), await limiter.limit("a")];
conclude({ right: [false, true], faulty: [false, false], observed: answers.map(({ success }) => success) });
