import { MemoryStore } from "express-rate-limit";
import { serve } from "ratetwin-adapter";
import { variant } from "../shared/variant.js";

const extra = variant("refund");

serve({
  name: "express-rate-limit, memory",
  can: ["burst"],
  profile: { anchor: "first-hit", window_max_ms: 2 ** 31 - 1 },
  open({ window_ms }) {
    const store = new MemoryStore();
    store.init(/** @type {import("express-rate-limit").Options} */ ({ windowMs: window_ms }));
    return store;
  },
  close: (store) => store.shutdown(),
  async hit(store, { key }) {
    const { totalHits, resetTime } = await store.increment(key);
    return { count: totalHits, reset_at: resetTime };
  },
  peek: async (store, { key }) => (await store.get(key))?.totalHits ?? 0,
  forget: (store, { key }) => store.resetKey(key),
  reset: (store) => store.resetAll(),
  ...(extra === "refund" && { refund: (store, { key }) => store.decrement(key) }),
});
