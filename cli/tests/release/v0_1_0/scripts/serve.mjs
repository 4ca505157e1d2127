// An adapter on the Node helper. Its argument is how much to count for each hit.
import { NotApplied, serve } from "ratetwin-adapter";

const step = Number(process.argv[2] ?? 1);
const place = ({ window_ms }, key) => `${Math.floor(Date.now() / window_ms)}:${key}`;

await serve({
  name: "helped",
  can: ["cost"],
  profile: { key_max_bytes: 100 },
  fake: "all",
  open: ({ window_ms, limit }) => ({ window_ms, limit, counts: new Map() }),
  close: (store) => store.counts.clear(),
  hit(store, { key, cost }) {
    if (Buffer.byteLength(key) > 100) throw new NotApplied("the key is too long");
    const count = (store.counts.get(place(store, key)) ?? 0) + cost * step;
    store.counts.set(place(store, key), count);
    return { count, allowed: count <= store.limit };
  },
  peek: (store, { key }) => store.counts.get(place(store, key)) ?? 0,
});
