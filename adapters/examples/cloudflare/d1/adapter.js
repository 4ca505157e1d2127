import { readFile } from "node:fs/promises";
import { serve } from "ratetwin-adapter";
import { start } from "../runtime.js";

const store = process.argv[2] ?? new URL("store.js", import.meta.url);
const { miniflare, hit, cleanup } = await start(store, { d1Databases: ["DB"] });
const db = await miniflare.getD1Database("DB");
await db.exec(await readFile(new URL("schema.sql", import.meta.url), "utf8"));
const countRows = db.prepare("SELECT count(*) AS size FROM hits");

serve({
  name: "d1",
  can: ["burst", "clients"],
  profile: { retain_ms: 60_000, skew_ms: 10_000 },
  fake: "none",
  async open({ window_ms }) {
    await db.exec("DELETE FROM hits");
    return window_ms;
  },
  hit: (windowMs, { key, now }) => hit(key, windowMs, now),
  size: async () => Number(await countRows.first("size")),
  cleanup,
});
