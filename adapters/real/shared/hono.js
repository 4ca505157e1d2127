import { MemoryStore } from "hono-rate-limiter";

/** @param {number} windowMs */
export function honoStore(windowMs) {
  const store = new MemoryStore();
  store.init(/** @type {Parameters<typeof store.init>[0]} */ ({ windowMs }));
  return store;
}
