import { conclude, redisStore } from "./support.js";

const { store } = await redisStore(60_000);
conclude({ right: 0, faulty: Number.NaN, observed: (await store.get("unknown"))?.totalHits ?? 0 });
