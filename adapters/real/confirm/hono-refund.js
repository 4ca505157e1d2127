import { setTimeout as sleep } from "node:timers/promises";
import { honoStore } from "../shared/hono.js";
import { conclude } from "./support.js";

const store = honoStore(60_000);
store.decrement("a");
await sleep(50);
const firstHit = Date.now();
const endsEarly = Number(store.increment("a").resetTime) < firstHit + 60_000;
conclude({ right: { endsEarly: false }, faulty: { endsEarly: true }, observed: { endsEarly } });
