import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";

const ENTRY = new URL("../src/index.js", import.meta.url);

/** The command that runs `source` with the package's exports in scope. */
export const command = (source) => [
  process.execPath,
  "--input-type=module",
  "--eval",
  `import { NotApplied, serve } from "${ENTRY}";\n${source}`,
];

/** Sends every request at once, as the harness may. */
export function talk(source, requests, flags = []) {
  const [program, ...args] = command(source);
  const input = requests.map((request) => `${JSON.stringify(request)}\n`).join("");
  const run = spawnSync(program, [...flags, ...args], {
    input,
    encoding: "utf8",
    timeout: 60_000,
    maxBuffer: 1e8,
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

/**
 * Runs `setup` at each open and `each` at each hit, and returns what they put in `seen`.
 * @param {string} setup
 * @param {object[]} requests
 */
export function observe(setup, requests, { early = "", each = "", options = "" } = {}) {
  const source = `
    import * as timers from "node:timers";
    import * as promised from "node:timers/promises";
    ${early};
    const EarlyDate = Date;
    const seen = [];
    const note = (label) => () => seen.push(label ? label + Date.now() : Date.now());
    process.on("exit", () => console.error(JSON.stringify(seen)));
    serve({ name: "t", ${options} open() { ${setup} }, async hit(_, call) { ${each}; return 1 } });`;
  const { lines, log, status } = talk(source, requests);
  assert.equal(status, 0, log);
  assert.doesNotMatch(lines.join(), /error/);
  return JSON.parse(log.trimEnd().split("\n").at(-1));
}

/**
 * Sends SIGTERM once the adapter has logged something, and returns the rest of its log.
 * @param {string} source
 * @param {object[]} requests
 */
export async function terminate(source, requests) {
  const [program, ...args] = command(source);
  const child = spawn(program, args, { timeout: 60_000, killSignal: "SIGKILL" });
  child.stdin.write(requests.map((it) => `${JSON.stringify(it)}\n`).join(""));
  await once(child.stderr, "data");
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  child.kill("SIGTERM");
  const [status] = await once(child, "close");
  return { log, status };
}

/** Opens a socket, as a store's client would, so that the process is never idle. */
export const LISTEN = `(await import("node:net")).createServer().listen(0, "127.0.0.1")`;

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
