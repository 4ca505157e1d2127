// A whole adapter with no helper, around a store that is a map.

/** @type {Map<string, number>} */
const counts = new Map();
let windowMs = 1;

/** @param {{ op: string, key: string, now: number, window_ms: number }} request */
function answer(request) {
  if (request.op === "hello") return { protocol: 1, name: "bare-javascript" };
  if (request.op === "open") {
    counts.clear();
    windowMs = request.window_ms;
    return {};
  }
  const window = Math.floor(request.now / windowMs);
  const entry = `${window}:${request.key}`;
  const count = (counts.get(entry) ?? 0) + 1;
  counts.set(entry, count);
  return { count, reset_at: (window + 1) * windowMs };
}

// Split by hand: some versions of `readline` also end a line at U+2028, which a key may hold.
let unfinished = "";
for await (const chunk of process.stdin.setEncoding("utf8")) {
  const lines = (unfinished + chunk).split("\n");
  unfinished = lines.pop() ?? "";
  for (const line of lines) process.stdout.write(`${JSON.stringify(answer(JSON.parse(line)))}\n`);
}
