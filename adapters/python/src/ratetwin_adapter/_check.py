"""Runs the harness from a test."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from ._types import Profile

_Path = str | os.PathLike[str]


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
    adapter: _Path | Sequence[str],
    *,
    seed: int | None = None,
    cases: int | None = None,
    time: str | None = None,
    timeout: str | None = None,
    largest_case: int | None = None,
    keep_going: bool = False,
    verbose: bool = False,
    ignore: Sequence[str] = (),
    waive: _Path | Sequence[_Path] = (),
    save: _Path | None = None,
    profile: Profile | None = None,
    args: Sequence[str] = (),
) -> dict[str, Any]:
    """Checks an adapter with the binary that `RATETWIN_BIN` names, or the wheel's, or the one on `PATH`.

    `adapter` is a script for this Python to run, or a whole command as a list. A script that is not in
    the working directory is looked for beside the calling file, and `save` and `waive` are then relative to
    that too. The options are those of `ratetwin check`: `profile` overrides fields of the adapter's own, and
    `args` adds any others. Returns the JSON report, or raises `CheckFailed`. A pass repeats the harness's
    warnings, and under `verbose` prints its report.
    """
    __tracebackhide__ = True
    binary = os.environ.get("RATETWIN_BIN") or _packaged_binary() or "ratetwin"
    waived = [waive] if isinstance(waive, str | os.PathLike) else waive
    if isinstance(adapter, str | os.PathLike):
        if home := _callers_folder_with(adapter):
            adapter, save, waived = home / adapter, save and home / save, [home / path for path in waived]
        command: Sequence[str] = [sys.executable, os.fspath(adapter)]
    else:
        command = adapter
    values = {
        "seed": seed,
        "cases": cases,
        "time": time,
        "timeout": timeout,
        "largest-case": largest_case,
        "save": save and os.fspath(save),
        "profile": json.dumps(profile) if profile else None,
    }
    flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
    flags += [f"--ignore={rule}" for rule in ([ignore] if isinstance(ignore, str) else ignore)]
    flags += [f"--waive={os.fspath(path)}" for path in waived]
    flags += ["--keep-going"] * keep_going + ["--verbose"] * verbose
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
        for subject in report["subjects"]:
            for warning in subject.get("warnings", ()):
                warnings.warn(f"ratetwin: {warning}", stacklevel=2)
        if verbose:
            print(run.stdout, end="")
        return report
    raise CheckFailed(run.stdout + run.stderr, "fail" if run.returncode == 1 else "inconclusive", report)


def _packaged_binary() -> str | None:
    """The command that the `ratetwin` wheel installed, whose folder need not be on `PATH`."""
    # Slow to import, and no adapter needs it.
    from importlib import metadata

    try:
        wheel = metadata.distribution("ratetwin")
    except metadata.PackageNotFoundError:
        return None
    # `pip install --target` moves the command to `bin/` after it has recorded another path.
    paths = ["bin/ratetwin", *(str(file) for file in wheel.files or () if file.name == "ratetwin")]
    located = (Path(str(wheel.locate_file(path))) for path in paths)
    return next((str(path.resolve()) for path in located if path.is_file()), None)


def _callers_folder_with(script: _Path) -> Path | None:
    """The folder of the nearest caller that has the script, unless the working directory has it."""
    if Path(script).exists():
        return None
    # A test runner's own folders may well hold a `main.py`.
    paths = sysconfig.get_paths()
    libraries = [Path(__file__).parent, *(Path(paths[name]) for name in ("stdlib", "purelib", "scripts"))]
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if file := frame.f_globals.get("__file__"):
            folder = Path(file).absolute().parent
            if not any(map(folder.is_relative_to, libraries)) and (folder / script).exists():
                return folder
    return None


def _read_report(file: Path) -> dict[str, Any] | None:
    try:
        report: dict[str, Any] = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
    return report
