import { setTimeout as sleep } from "node:timers/promises";
import { honoStore } from "../shared/hono.js";
import { conclude } from "./support.js";

const store = honoStore(2 ** 31);
store.increment("a");
// Two sweeps drop an entry, and a busy machine may fit only one into a sleep.
for (let turn = 0; turn < 5; turn++) await sleep(5);
conclude({ right: 2, faulty: 1, observed: store.increment("a").totalHits });
