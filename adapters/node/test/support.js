import { spawnSync } from "node:child_process";

const ENTRY = new URL("../src/index.js", import.meta.url);

/** The command that runs `source` with the package's exports in scope. */
export const command = (source) => [
  process.execPath,
  "--input-type=module",
  "--eval",
  `import { NotApplied, serve } from "${ENTRY}";\n${source}`,
];

/** Sends every request at once, as the harness may. */
export function talk(source, requests, options = {}) {
  const [program, ...args] = command(source);
  const input = requests.map((request) => `${JSON.stringify(request)}\n`).join("");
  const run = spawnSync(program, args, {
    input,
    encoding: "utf8",
    timeout: 60_000,
    maxBuffer: 1e8,
    ...options,
  });
  const lines = run.stdout.split("\n").slice(0, -1);
  return {
    lines,
    log: run.stderr,
    status: run.status,
    get replies() {
      return lines.map((line) => JSON.parse(line));
    },
  };
}

export const hello = { op: "hello", protocol: 1 };
export const open = (now = 0, more = {}) => ({
  op: "open",
  namespace: "c1",
  window_ms: 1000,
  limit: 5,
  now,
  ...more,
});
export const hit = (now = 0, more = {}) => ({ op: "hit", key: "a", now, ...more });

/** Test options that skip aloud when there is no binary, except in CI, where the test then fails. */
export const needsBinary = {
  skip:
    !process.env.CI &&
    spawnSync(process.env.RATETWIN_BIN || "ratetwin", ["--version"]).error !== undefined &&
    "no ratetwin binary: set RATETWIN_BIN",
};
