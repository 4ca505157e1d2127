import { conclude, dynamoLimiter } from "./support.js";

const fault = { server_error: { status: 500, applied: true } };
const faults = { format: 1, rules: [{ operation: "UpdateItem", count: 1, fault }] };
const limiter = await dynamoLimiter({ points: 5, duration: 3600 }, faults);
await limiter.consume("a").catch(console.error);
conclude({ right: 1, faulty: 2, observed: (await limiter.get("a"))?.consumedPoints });
