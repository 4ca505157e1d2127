// Lets an adapter call a store. It takes the time from its caller, so it is for tests only.

import { hit } from "./store.js";

// A Worker must export its Durable Objects' classes.
export * from "./store.js";

/** @type {ExportedHandler} */
export default {
  async fetch(request, env) {
    /** @type {[key: string, windowMs: number, now?: number]} */
    const call = await request.json();
    try {
      const { count, endsAt } = await hit(env, ...call);
      return Response.json({ count, reset_at: endsAt });
    } catch (error) {
      return new Response(String(error), { status: 500 });
    }
  },
};
