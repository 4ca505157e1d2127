import type { Profile } from "./index.js";

/** The options of `ratetwin check`. */
export interface Options {
  seed?: number | bigint;
  cases?: number;
  /** A budget such as `"30s"`. */
  time?: string;
  /** How long one call may take, such as `"5s"`. */
  timeout?: string;
  /** Caps floods and runs at this many calls, for a slow store. */
  largestCase?: number;
  keepGoing?: boolean;
  /** Adds the counts to the harness's report, and prints it after a pass too. */
  verbose?: boolean;
  /** Rules whose failure is known. */
  ignore?: readonly string[];
  /** Saved scenarios, or folders of them, whose faults are known. */
  waive?: string | readonly string[];
  /** Where shrunk scenarios go. Those already there are replayed first. */
  save?: string;
  /** Overrides these fields of the adapter's own profile. */
  profile?: Profile;
  /** Any further arguments, such as `["--jobs", "2"]`. */
  args?: readonly string[];
}

export interface Failure {
  rule: string;
  calls: number;
  scenario: unknown;
}

/** The JSON report. */
export interface Report {
  verdict: "pass" | "fail" | "inconclusive";
  seed: number;
  subjects: { name: string; cases: number; calls: number; failures: Failure[]; warnings?: string[] }[];
}

/** The run did not pass. The message is the harness's own report. */
export class CheckFailed extends Error {
  constructor(message: string, verdict: "fail" | "inconclusive", report?: Report);
  readonly verdict: "fail" | "inconclusive";
  /** Absent when the harness stopped before it wrote one. */
  readonly report: Report | undefined;
}

/**
 * Checks an adapter with the binary that `RATETWIN_BIN` names, or else that of the package `ratetwin`, or else
 * the one on `PATH`.
 *
 * `adapter` is a script for this Node to run, or a whole command as an array. A script that is not in the
 * working directory is looked for beside the calling file, and `save` and `waive` are then relative to that
 * too. A pass repeats the harness's warnings.
 */
export function check(adapter: string | URL | readonly string[], options?: Options): Promise<Report>;
