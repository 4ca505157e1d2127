import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

/** @import { Options, Report } from "../types/check.js" */

export class CheckFailed extends Error {
  name = "CheckFailed";
  // Private, so that a test runner prints the message and not the whole report again.
  #report;

  /**
   * @param {string} message
   * @param {"fail" | "inconclusive"} verdict
   * @param {Report} [report]
   */
  constructor(message, verdict, report) {
    super(message);
    this.verdict = verdict;
    this.#report = report;
  }

  get report() {
    return this.#report;
  }
}

/** @type {typeof import("../types/check.js").check} */
export async function check(adapter, options = {}) {
  const script = adapter instanceof URL ? fileURLToPath(adapter) : adapter;
  const command = typeof script === "string" ? [process.execPath, script] : script;
  const folder = await mkdtemp(join(tmpdir(), "ratetwin-"));
  try {
    const file = join(folder, "report.json");
    const { status, output } = await run(["check", ...flags(options), "--json", file, "--", ...command]);
    /** @type {Report | undefined} */
    const report = await readFile(file, "utf8")
      .then(JSON.parse)
      .catch(() => undefined);
    if (status === 0 && report) return report;
    const verdict = status === 1 ? "fail" : "inconclusive";
    throw new CheckFailed(`ratetwin's verdict is ${verdict}\n\n${output}`, verdict, report);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** @param {Options} options */
function flags({ seed, cases, time, timeout, save, keepGoing, ignore = [], args = [], ...unknown }) {
  const [misspelt] = Object.keys(unknown);
  if (misspelt) throw new TypeError(`check has no option "${misspelt}"`);
  const given = Object.entries({ seed, cases, time, timeout, save }).filter(
    ([, value]) => value !== undefined,
  );
  return [
    ...given.map(([name, value]) => `--${name}=${value}`),
    ...ignore.map((rule) => `--ignore=${rule}`),
    ...(keepGoing ? ["--keep-going"] : []),
    ...args,
  ];
}

/** @param {string[]} args */
async function run(args) {
  const binary = process.env.RATETWIN_BIN || "ratetwin";
  const child = spawn(binary, args, { stdio: ["ignore", "pipe", "pipe"] });
  try {
    const [[status], out, log] = await Promise.all([
      once(child, "close"),
      text(child.stdout),
      text(child.stderr),
    ]);
    return { status, output: out + log };
  } catch (cause) {
    throw new Error(`cannot run ${binary}: put ratetwin on PATH, or name it in RATETWIN_BIN`, { cause });
  }
}
