import { Hono } from "hono";
import { rateLimiter } from "hono-rate-limiter";
import { conclude } from "./support.js";

const app = new Hono();
app.use(rateLimiter({ limit: 1, keyGenerator: () => "a" }));
app.get("/", (context) => context.text("ok"));
const responses = await Promise.all([app.request("/"), app.request("/")]);
conclude({ right: [200, 429], faulty: [429, 429], observed: responses.map(({ status }) => status) });
