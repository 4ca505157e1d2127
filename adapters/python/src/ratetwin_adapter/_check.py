"""Runs the harness from a test."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal


class CheckFailed(AssertionError):
    """The run did not pass. The message is the harness's own report."""

    def __init__(
        self, output: str, verdict: Literal["fail", "inconclusive"], report: dict[str, Any] | None
    ) -> None:
        super().__init__(f"ratetwin's verdict is {verdict}\n\n{output}")
        self.verdict = verdict
        self.report = report
        """The JSON report, unless the harness stopped before it wrote one."""


def check(
    adapter: str | os.PathLike[str] | Sequence[str],
    *,
    seed: int | None = None,
    cases: int | None = None,
    time: str | None = None,
    timeout: str | None = None,
    keep_going: bool = False,
    ignore: Sequence[str] = (),
    save: str | os.PathLike[str] | None = None,
    args: Sequence[str] = (),
) -> dict[str, Any]:
    """Checks an adapter with the binary that `RATETWIN_BIN` names, or else `ratetwin` on `PATH`.

    `adapter` is a script for this Python to run, or a whole command as a list. The options are those
    of `ratetwin check`, and `args` adds any others. Returns the JSON report, or raises `CheckFailed`.
    """
    __tracebackhide__ = True
    binary = os.environ.get("RATETWIN_BIN") or "ratetwin"
    command = [sys.executable, os.fspath(adapter)] if isinstance(adapter, str | os.PathLike) else adapter
    values = {
        "seed": seed,
        "cases": cases,
        "time": time,
        "timeout": timeout,
        "save": save and os.fspath(save),
    }
    flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
    flags += [f"--ignore={rule}" for rule in ([ignore] if isinstance(ignore, str) else ignore)]
    flags += ["--keep-going"] * keep_going
    with tempfile.TemporaryDirectory(prefix="ratetwin-") as folder:
        file = Path(folder, "report.json")
        try:
            run = subprocess.run(
                [binary, "check", *flags, *args, "--json", file, "--", *command],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise OSError(f"cannot run {binary}: put ratetwin on PATH, or name it in RATETWIN_BIN") from error
        report = _read_report(file)
    if run.returncode == 0 and report is not None:
        return report
    raise CheckFailed(run.stdout + run.stderr, "fail" if run.returncode == 1 else "inconclusive", report)


def _read_report(file: Path) -> dict[str, Any] | None:
    try:
        report: dict[str, Any] = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
    return report
