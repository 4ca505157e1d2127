import { setTimeout as sleep } from "node:timers/promises";
import { honoStore } from "../shared/hono.js";
import { conclude } from "./support.js";

const store = honoStore(500);
store.increment("a");
await sleep(550);
conclude({ right: 0, faulty: 1, observed: store.get("a")?.totalHits ?? 0 });
