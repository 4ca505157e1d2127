import { setTimeout as sleep } from "node:timers/promises";
import { conclude, redisStore } from "./support.js";

const NO_KEY = -2;
const NO_EXPIRY = -1;

const { client, store } = await redisStore(20);
await store.increment("a");
await sleep(50);
await store.decrement("a");
conclude({
  right: { value: null, ttl: NO_KEY },
  faulty: { value: "-1", ttl: NO_EXPIRY },
  observed: { value: await client.get("rl:a"), ttl: await client.pttl("rl:a") },
});
