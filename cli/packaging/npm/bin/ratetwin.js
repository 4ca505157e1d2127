#!/usr/bin/env node
// Runs the binary that was installed for this platform, and ends as it does.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { constants } from "node:os";
import { dirname, join, relative } from "node:path";

/** Statuses 0 and 1 are verdicts on a store. */
const INCONCLUSIVE = 2;
/** Ctrl-C reaches the binary twice, directly and from here. It takes signals that come together as one. */
const FORWARDED = ["SIGHUP", "SIGINT", "SIGTERM"];
const OTHERWISE =
  "You can also build ratetwin with Cargo. The helper runs the binary that RATETWIN_BIN names.";

const require = createRequire(import.meta.url);

/** @returns {string} */
function findBinary() {
  const { header } = /** @type {{ header: { glibcVersionRuntime?: string } }} */ (process.report.getReport());
  const glibc = header.glibcVersionRuntime ?? "";
  const libc = process.platform === "linux" ? (glibc ? "-gnu" : "-musl") : "";
  const name = `ratetwin-${process.platform}-${process.arch}${libc}`;
  const built = Object.keys(require("../package.json").optionalDependencies);
  if (!built.includes(name)) {
    throw new Error(`there is no ${name}. Use a platform that has a binary: ${built.join(", ")}.`);
  }
  let manifest;
  try {
    manifest = require.resolve(`${name}/package.json`);
  } catch {
    throw new Error(`${name} is not installed. Install it, or install again with optional dependencies.`);
  }
  // npm cannot tell one glibc from another, and the loader would fail with status 1.
  const { oldestGlibc } = require(manifest);
  if (glibc.localeCompare(oldestGlibc, "en", { numeric: true }) < 0) {
    throw new Error(`${name} needs glibc ${oldestGlibc}, and this system has ${glibc}. Use a newer one.`);
  }
  return join(dirname(manifest), "bin/ratetwin");
}

/** @param {string} binary */
async function run(binary) {
  // Reports begin `replay:` lines with this, and the reader's PATH need not have node_modules/.bin.
  const nearby = relative(".", binary);
  const argv0 = nearby.startsWith("node_modules/") ? nearby : binary;
  /** @param {NodeJS.Signals} signal */
  const forward = (signal) => child.kill(signal);
  for (const signal of FORWARDED) process.on(signal, forward);
  const child = spawn(binary, process.argv.slice(2), { argv0, stdio: "inherit" });
  await once(child, "spawn");

  // SIGKILL cannot be forwarded. This shell's input closes however this process dies.
  // It needs the binary's process id, so the first few milliseconds are not covered.
  const guard = spawn("/bin/sh", ["-c", 'read -r _; kill "$0"', `${child.pid}`], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  }).on("error", () => {});
  const [status, signal] = /** @type {[number | null, NodeJS.Signals]} */ (await once(child, "exit"));
  guard.kill("SIGKILL");

  process.exitCode = status ?? 128 + constants.signals[signal];
  // A shell leaves a loop on Ctrl-C only if the command died of it.
  if (FORWARDED.includes(signal)) process.off(signal, forward).kill(process.pid, signal);
}

try {
  await run(findBinary());
} catch (error) {
  console.error(`error: ${/** @type {Error} */ (error).message}\n${OTHERWISE}`);
  process.exitCode = INCONCLUSIVE;
}
