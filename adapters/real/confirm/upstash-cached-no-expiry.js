import { Ratelimit } from "@upstash/ratelimit";
import { upstashLimiter } from "../shared/upstash.js";
import { conclude, ownRedis } from "./support.js";

const NO_EXPIRY = -1;

const client = await ownRedis();
await upstashLimiter(client, { limiter: Ratelimit.cachedFixedWindow(5, "1 m") }).limit("a");
const [key] = await client.keys("*");
const expires = (await client.pttl(key)) !== NO_EXPIRY;
conclude({ right: { expires: true }, faulty: { expires: false }, observed: { expires } });
