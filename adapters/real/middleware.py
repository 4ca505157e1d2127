"""Checks real middleware from its URL, and rebuilds the table at the end of docs/services.md.

Each gets its row only if it passes with every seed, on a quiet machine and beside three busy loops, fails
when it is told a limit that is one too low, and each of its findings is both generated and confirmed.
"""

import argparse
import contextlib
import importlib.metadata
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from catalog import HERE, RUST, Json, command_for, ratetwin, rust_programs

LIMIT = 5
PAGE = HERE.parents[1] / "docs/services.md"
MARK = "<!-- middleware.py writes the rest of this page. -->\n"
TABLE_HEAD = """
| middleware | version | options that it passes with | clock | fits | seconds | findings |
|---|---|---|---|---|--:|---|
"""


@dataclass(frozen=True)
class Finding:
    text: str
    rule: str
    confirmation: str
    """The function of confirm/plain_requests.py that shows it."""
    arguments: tuple[str, ...] = ()
    """What the service is started with to show it."""
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Middleware:
    name: str
    start: tuple[str, ...]
    """A file in services/, or the Rust program, and its arguments."""
    settings: tuple[str, ...] = ("--window=1m",)
    excuses: tuple[str, ...] = ()
    """The options that pass over its findings."""
    findings: tuple[Finding, ...] = ()
    nightly: bool = True

    def command(self, *more: str) -> list[str]:
        program, *arguments = self.start
        if program == "rust":
            return [str(rust_programs() / "service"), *arguments, *more]
        script = HERE / "services" / program
        return [*([str(script)] if script.suffix == ".sh" else command_for(script)), *arguments, *more]

    def version(self) -> str:
        if self.name == "nginx":
            path = {"PATH": os.environ["PATH"] + ":/usr/sbin"}
            said = subprocess.run(["nginx", "-v"], env=path, capture_output=True, text=True, check=True)
            return said.stderr.split("/")[1].split()[0]
        if self.start[0] == "rust":
            locked = (RUST / "Cargo.lock").read_text()
            return str(re.findall(rf'name = "{self.name}"\nversion = "(.*)"', locked)[0])
        if self.start[0].endswith(".js"):
            return str(json.loads((HERE / "package.json").read_text())["dependencies"][self.name])
        return importlib.metadata.version(self.name.replace(" ", ""))

    def run(self, *options: str, limit: int = LIMIT, arguments: Sequence[str] = ()) -> Json:
        url = ["--url=http://127.0.0.1:{port}/login", f"--limit={limit}", *self.settings]
        return ratetwin(["check", *url, *options], [], self.command(*arguments))

    def check(self, *options: str, limit: int = LIMIT) -> Json:
        return self.run(*self.excuses, *options, limit=limit)

    def search(self, finding: Finding, *options: str) -> Json:
        return self.run(*finding.options, *options, arguments=finding.arguments)

    def confirm(self, finding: Finding) -> subprocess.CompletedProcess[str]:
        """Starts the service with no ratetwin, on the real clock, and sends it plain requests."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        quiet, variables = subprocess.DEVNULL, os.environ | {"PORT": str(port)}
        with running(self.command(*finding.arguments), env=variables, stdout=quiet, stderr=quiet):
            wait_until_listening(port)
            script = [sys.executable, str(HERE / "confirm/plain_requests.py")]
            command = [*script, finding.confirmation, str(port)]
            return subprocess.run(command, capture_output=True, text=True, check=False)


SMALL_CACHE = '--profile={"capacity":200}'
MIDDLEWARE = [
    Middleware("express-rate-limit", ("express.js", "draft-8"), nightly=False),
    Middleware(
        "Flask-Limiter",
        ("flask_app.py",),
        findings=(
            Finding(
                "with its headers on, `Retry-After` can be up to a second short",
                "honest wait",
                "obey",
                ("headers",),
            ),
        ),
    ),
    Middleware(
        "Django REST framework",
        ("rest_framework_app.py",),
        excuses=(SMALL_CACHE,),
        findings=(
            Finding("on Django's default cache, 300 other callers end a limit", "no over-admission", "flood"),
        ),
    ),
    Middleware("nginx", ("nginx.sh",), ("--window=1m", "--refused-status=503"), nightly=False),
    Middleware(
        "tower_governor",
        ("rust", "tower_governor"),
        ("--window=2s",),
        ("--ignore=honest-wait",),
        (Finding("`Retry-After` is rounded down, to 0 under a second", "honest wait", "obey"),),
    ),
    Middleware("ratetwin-limiter", ("rust", "ratetwin")),
]


@contextlib.contextmanager
def running(command: list[str], **options: object) -> Iterator[None]:
    process = subprocess.Popen(command, **options)  # type: ignore[call-overload]
    try:
        yield
    finally:
        process.kill()
        process.wait()


def wait_until_listening(port: int) -> None:
    for _ in range(600):
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on port {port}")


def rules_broken(report: Json) -> list[str]:
    return [failure["rule"] for failure in report["failures"]]


def require(holds: bool, what: str, report: Json) -> Json:
    print(f"{what}: {report['verdict']}, {report['cases']} cases in {report['seconds']:.1f} s", flush=True)
    if not holds:
        sys.exit(json.dumps(report, indent=2))
    return report


def passes(it: Middleware, seed: int, when: str) -> Json:
    report = it.check(f"--seed={seed}")
    return require(report["verdict"] == "pass", f"{it.name}, seed {seed}, {when}", report)


def table_row(it: Middleware, seeds: range) -> str:
    reports = [passes(it, seed, "quiet") for seed in seeds]
    with contextlib.ExitStack() as loops:
        for _ in range(3):
            loops.enter_context(running(["sh", "-c", "while :; do :; done"]))
        for seed in seeds:
            passes(it, seed, "beside busy loops")
    for seed in seeds:
        report = it.check(f"--seed={seed}", limit=LIMIT - 1)
        require(report["verdict"] == "fail", f"{it.name}, seed {seed}, told {LIMIT - 1}", report)
    for finding in it.findings:
        for seed in seeds:
            report = it.search(finding, f"--seed={seed}")
            require(rules_broken(report) == [finding.rule], f"{it.name}, seed {seed}, finding", report)
        if (confirmation := it.confirm(finding)).returncode != 0:
            sys.exit(f"not confirmed: {finding.text}\n{confirmation.stdout}{confirmation.stderr}")
    options = " ".join(
        re.sub(r"=(\{.*)", r"='\1'", option).replace("=", " ", 1) for option in it.settings + it.excuses
    )
    fits = " or ".join(sorted({f"`{report['fits']['algorithm']}`" for report in reports}))
    seconds = sorted(report["seconds"] for report in reports)[len(reports) // 2]
    findings = "; ".join(finding.text for finding in it.findings) or "none"
    cells = [it.name, it.version(), f"`{options}`", reports[0]["clock"], fits, f"{seconds:.0f}", findings]
    return f"| {' | '.join(cells)} |\n"


def main() -> None:
    known = [it.name for it in MIDDLEWARE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=known, help="check only this; may be repeated")
    parser.add_argument("--seeds", type=int, default=5, help="how many seeds each check takes")
    arguments = parser.parse_args()
    for it in (it for it in MIDDLEWARE if it.name in (arguments.only or known)):
        row = table_row(it, range(1, arguments.seeds + 1))
        introduction, _, table = PAGE.read_text().partition(MARK)
        rows = {line.split(" | ")[0].removeprefix("| "): line for line in table.splitlines(keepends=True)}
        rows[it.name] = row
        PAGE.write_text(introduction + MARK + TABLE_HEAD + "".join(rows.get(name, "") for name in known))


if __name__ == "__main__":
    main()
