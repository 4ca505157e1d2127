import { RateLimiterMemory } from "rate-limiter-flexible";
import { serve } from "ratetwin-adapter";
import { forget, hit, peek } from "../shared/flexible.js";
import { variant } from "../shared/variant.js";

const extra = variant("long-windows", "peek");
const documentedLimit = extra === "long-windows" ? {} : { window_max_ms: 2_147_483_000 };

serve({
  name: "rate-limiter-flexible, memory",
  can: ["burst", "cost"],
  profile: { anchor: "first-hit", window_step_ms: 1000, ...documentedLimit },
  open: ({ limit, window_ms }) => ({
    limiter: new RateLimiterMemory({ points: limit, duration: window_ms / 1000 }),
  }),
  hit,
  ...(extra === "peek" && { peek }),
  forget,
  size: ({ limiter }) => limiter.dump().storage.length,
});
