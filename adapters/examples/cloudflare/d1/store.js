// Workers' clocks differ, so a window's rows outlive it by this much.
const KEEP_MS = 60_000;

const ADD = `INSERT INTO hits (ends_at, name, count) VALUES (?, ?, 1)
  ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count`;

/**
 * Counts a hit in its fixed window.
 * @param {{ DB: D1Database }} env
 * @param {string} key
 * @param {number} windowMs
 */
export async function hit({ DB }, key, windowMs, now = Date.now()) {
  const endsAt = now - (now % windowMs) + windowMs;
  // JSON escapes a NUL or a lone surrogate, which would not survive as text.
  const name = JSON.stringify([windowMs, key]);
  /** @type {D1Result<{ count: number }>[]} */
  const [added] = await DB.batch([
    DB.prepare(ADD).bind(endsAt, name),
    DB.prepare("DELETE FROM hits WHERE ends_at <= ?").bind(now - KEEP_MS),
  ]);
  return { count: added.results[0].count, endsAt };
}
