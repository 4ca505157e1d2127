import { serve } from "ratetwin-adapter";
import { honoStore } from "../shared/hono.js";
import { variant } from "../shared/variant.js";

const extra = variant("long-windows", "burst", "peek", "refund");

serve({
  name: "hono-rate-limiter, memory",
  can: extra === "burst" ? ["burst"] : [],
  profile: { anchor: "first-hit", ...(extra !== "long-windows" && { window_max_ms: 2 ** 31 - 1 }) },
  open: ({ window_ms }) => honoStore(window_ms),
  close: (store) => store.shutdown(),
  async hit(store, { key }) {
    // The middleware awaits the record in the same way before it reads it.
    const { totalHits, resetTime } = await store.increment(key);
    return { count: totalHits, reset_at: resetTime };
  },
  forget: (store, { key }) => store.resetKey(key),
  reset: (store) => store.resetAll(),
  ...(extra === "peek" && { peek: (store, { key }) => store.get(key)?.totalHits ?? 0 }),
  ...(extra === "refund" && { refund: (store, { key }) => store.decrement(key) }),
});
