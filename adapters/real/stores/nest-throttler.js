import { ThrottlerStorageService } from "@nestjs/throttler";
import { serve } from "ratetwin-adapter";
import { choice } from "../shared/variant.js";

const blocks = choice("block", "no-block") === "block";

serve({
  name: blocks ? "@nestjs/throttler" : "@nestjs/throttler, no block",
  can: blocks ? ["burst", "block"] : ["burst"],
  profile: { algorithm: "sliding-log", retry_slack_ms: 1000 },
  open: (opening) => ({ ...opening, storage: new ThrottlerStorageService() }),
  close: ({ storage }) => storage.onApplicationShutdown(),
  // The answer is what the guard puts in its headers.
  async hit({ storage, window_ms, limit, block_ms }, { key }) {
    const record = await storage.increment(key, window_ms, limit, block_ms, "default");
    if (record.isBlocked) return { allowed: false, retry_after_ms: record.timeToBlockExpire * 1000 };
    return { allowed: true, remaining: Math.max(0, limit - record.totalHits) };
  },
});
