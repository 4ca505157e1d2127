/** The options of `ratetwin check`. */
export interface Options {
  seed?: number | bigint;
  cases?: number;
  /** A budget such as `"30s"`. */
  time?: string;
  /** How long one call may take, such as `"5s"`. */
  timeout?: string;
  keepGoing?: boolean;
  /** Rules whose failure is known. */
  ignore?: readonly string[];
  /** Where shrunk scenarios go. Those already there are replayed first. */
  save?: string;
  /** Any further arguments. */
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
  subjects: { name: string; cases: number; calls: number; failures: Failure[] }[];
}

/** The run did not pass. The message is the harness's own report. */
export class CheckFailed extends Error {
  constructor(message: string, verdict: "fail" | "inconclusive", report?: Report);
  readonly verdict: "fail" | "inconclusive";
  /** Absent when the harness stopped before it wrote one. */
  readonly report: Report | undefined;
}

/**
 * Checks an adapter with the binary that `RATETWIN_BIN` names, or else `ratetwin` on `PATH`.
 * `adapter` is a script for this Node to run, or a whole command as an array.
 */
export function check(adapter: string | URL | readonly string[], options?: Options): Promise<Report>;
