// Broken on purpose: another hit can come between the read and the write. Copy store.js instead.

const KEEP_MS = 60_000;

/**
 * @param {{ DB: D1Database }} env
 * @param {string} key
 * @param {number} windowMs
 */
export async function hit({ DB }, key, windowMs, now = Date.now()) {
  const endsAt = now - (now % windowMs) + windowMs;
  const name = JSON.stringify([windowMs, key]);
  const read = DB.prepare("SELECT count FROM hits WHERE ends_at = ? AND name = ?").bind(endsAt, name);
  const count = Number((await read.first("count")) ?? 0) + 1;
  await DB.batch([
    DB.prepare("REPLACE INTO hits (ends_at, name, count) VALUES (?, ?, ?)").bind(endsAt, name, count),
    DB.prepare("DELETE FROM hits WHERE ends_at <= ?").bind(now - KEEP_MS),
  ]);
  return { count, endsAt };
}
