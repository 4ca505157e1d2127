import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { callersFolderWith } from "./callers.js";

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
  const home = typeof script === "string" ? callersFolderWith(script) : undefined;
  /** @param {string} path */
  const place = (path) => (home ? resolve(home, path) : path);
  const command = typeof script === "string" ? [process.execPath, place(script)] : script;
  const { save, waive = [] } = options;
  const given = flags({ ...options, save: save && place(save), waive: [waive].flat().map(place) });
  const folder = await mkdtemp(join(tmpdir(), "ratetwin-"));
  try {
    const file = join(folder, "report.json");
    const { status, output } = await run(["check", ...given, "--json", file, "--", ...command]);
    /** @type {Report | undefined} */
    const report = await readFile(file, "utf8")
      .then(JSON.parse)
      .catch(() => undefined);
    if (status === 0 && report) {
      for (const warning of report.subjects.flatMap((subject) => subject.warnings ?? [])) {
        process.emitWarning(`ratetwin: ${warning}`);
      }
      if (options.verbose) console.log(output.trimEnd());
      return report;
    }
    const verdict = status === 1 ? "fail" : "inconclusive";
    throw new CheckFailed(`ratetwin's verdict is ${verdict}\n\n${output}`, verdict, report);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** @param {Options} options */
function flags(options) {
  const { seed, cases, time, timeout, largestCase, save, profile, ...others } = options;
  const { keepGoing, verbose, ignore = [], waive = [], args = [], ...unknown } = others;
  const [misspelt] = Object.keys(unknown);
  if (misspelt) throw new TypeError(`check has no option "${misspelt}"`);
  const given = Object.entries({ seed, cases, time, timeout, "largest-case": largestCase, save }).filter(
    ([, value]) => value !== undefined,
  );
  return [
    ...given.map(([name, value]) => `--${name}=${value}`),
    ...(profile ? [`--profile=${JSON.stringify(profile)}`] : []),
    ...ignore.map((rule) => `--ignore=${rule}`),
    ...[waive].flat().map((path) => `--waive=${path}`),
    ...(keepGoing ? ["--keep-going"] : []),
    ...(verbose ? ["--verbose"] : []),
    ...args,
  ];
}

/** @returns {[string, ...string[]]} */
function findCommand() {
  if (process.env.RATETWIN_BIN) return [process.env.RATETWIN_BIN];
  // A helper that was installed from its folder is a link, and lies outside the user's project.
  for (const from of [import.meta.url, resolve(process.argv[1] ?? "index.js"), resolve("index.js")]) {
    try {
      return [process.execPath, createRequire(from).resolve("ratetwin/bin/ratetwin.js")];
    } catch {}
  }
  return ["ratetwin"];
}

/** @param {string[]} args */
async function run(args) {
  const [binary, ...launcher] = findCommand();
  const child = spawn(binary, [...launcher, ...args], { stdio: ["ignore", "pipe", "pipe"] });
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
