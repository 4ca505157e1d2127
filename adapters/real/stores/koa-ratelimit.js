import { serve } from "ratetwin-adapter";
import { koaLimiter } from "../shared/koa.js";
import { variant } from "../shared/variant.js";

const extra = variant("burst", "wait");

serve({
  name: "koa-ratelimit, memory",
  can: extra === "burst" ? ["burst"] : [],
  profile: {
    anchor: "first-hit",
    boundary: "old",
    // A window's end is kept in float seconds, so its last instant may fall on either side.
    clock_slack_ms: 1,
    ...(extra === "wait" && { retry_slack_ms: 1000 }),
  },
  open: ({ limit, window_ms }) => ({ request: koaLimiter({ max: limit, duration: window_ms }) }),
  async hit({ request }, { key }) {
    // It asserts that an address is not empty.
    const { allowed, headers } = await request(`ip ${key}`);
    return {
      allowed,
      remaining: headers["X-RateLimit-Remaining"],
      retry_after_ms: extra === "wait" && !allowed ? headers["Retry-After"] * 1000 : undefined,
    };
  },
});
