import { serve } from "ratetwin-adapter";
import { start } from "../runtime.js";

const store = process.argv[2] ?? new URL("store.js", import.meta.url);
const { hit, cleanup } = await start(store, {
  durableObjects: { COUNTERS: { className: "Counter", useSQLite: true } },
});

serve({
  name: "durable-object",
  can: ["burst"],
  fake: "none",
  open: (opening) => opening,
  // Objects cannot be emptied all at once, so each case has its own.
  hit: ({ namespace, window_ms }, { key, now }) => hit(`${namespace}/${key}`, window_ms, now),
  cleanup,
});
