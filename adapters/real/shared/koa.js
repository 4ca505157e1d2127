import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

/**
 * The middleware of koa-ratelimit on its memory driver, as a function of the caller's address. The
 * driver reads the date once, as it loads, so each limiter loads it afresh.
 * @param {{ max: number, duration: number }} options
 */
export function koaLimiter(options) {
  for (const name of ["koa-ratelimit", "koa-ratelimit/limiter/memory"]) {
    delete require.cache[require.resolve(name)];
  }
  const middleware = require("koa-ratelimit")({ driver: "memory", db: new Map(), ...options });
  return async (/** @type {string} */ ip) => {
    /** @type {Record<string, number>} */
    const headers = {};
    /** @type {(name: string | object, value: number) => void} */
    const set = (name, value) => Object.assign(headers, typeof name === "string" ? { [name]: value } : name);
    let allowed = false;
    await middleware({ ip, state: {}, set }, () => (allowed = true));
    return { allowed, headers };
  };
}
