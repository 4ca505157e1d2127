import { koaLimiter } from "../shared/koa.js";
import { conclude } from "./support.js";

const request = koaLimiter({ max: 1, duration: 900 });
await request("a");
const { headers } = await request("a");
conclude({
  right: { retryAfter: 1, allowedAtOnce: false },
  faulty: { retryAfter: 0, allowedAtOnce: false },
  observed: { retryAfter: headers["Retry-After"], allowedAtOnce: (await request("a")).allowed },
});
