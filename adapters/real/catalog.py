"""The stores and findings of catalog.toml, and the commands that check them."""

import functools
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RUST = HERE / "rust"
Json = dict[str, Any]


@functools.cache
def rust_programs() -> Path:
    """Builds the Rust adapter and confirmations, and returns their folder."""
    build = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir=target"]
    subprocess.run(build, cwd=RUST, check=True)
    return RUST / "target/release"


def command_for(script: Path) -> list[str]:
    if script.suffix == ".rs":
        return [str(rust_programs() / ("adapter" if script.is_relative_to(RUST) else script.stem))]
    return [sys.executable if script.suffix == ".py" else "node", str(script)]


def ratetwin(arguments: list[str], ignored: list[str], adapter: list[str]) -> Json:
    """The harness's report on the adapter."""
    report: Json = _output([*arguments, *(f"--ignore={rule}" for rule in ignored)], adapter)["subjects"][0]
    return report


def _output(arguments: list[str], adapter: list[str]) -> Json:
    """The harness's JSON. It runs in a folder of its own, where failures are saved."""
    binary = os.environ.get("RATETWIN_BIN") or "ratetwin"
    binary = str(Path(binary).resolve()) if os.sep in binary else binary
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [binary, *arguments, "--json=-", "--", *adapter], cwd=folder, capture_output=True, check=False
        )
    if not done.stdout:
        raise RuntimeError(done.stderr.decode())
    output: Json = json.loads(done.stdout)
    return output


@dataclass(frozen=True)
class Finding:
    name: str
    title: str
    text: str
    rule: str
    ignored: list[str]
    races: bool
    waived: bool
    nightly: bool
    script: Path
    arguments: list[str]
    options: list[str]
    """What puts the faulty part back."""

    @property
    def adapter(self) -> list[str]:
        return [*command_for(self.script), *self.arguments, *self.options]

    @property
    def file(self) -> Path:
        return HERE.parents[1] / "corpus/real" / f"{self.name}.json"

    @property
    def confirmation(self) -> Path:
        suffix = self.script.suffix
        return HERE / "confirm" / f"{self.name.replace('-', '_') if suffix == '.py' else self.name}{suffix}"

    def confirm(self) -> subprocess.CompletedProcess[str]:
        """Calls the library directly. The status is 0 only if the fault shows."""
        return subprocess.run(command_for(self.confirmation), capture_output=True, text=True, check=False)

    def search(self, *options: str) -> Json:
        return ratetwin(["check", *options], self.ignored, self.adapter)

    def replay(self) -> Json:
        return ratetwin(["replay", str(self.file)], self.ignored, self.adapter)


@dataclass(frozen=True)
class Store:
    script: Path
    arguments: list[str]
    package: str
    cases: int
    ignored: list[str]
    findings: list[Finding]

    @property
    def nightly(self) -> bool:
        """Only the nightly run builds the Rust adapter."""
        return self.script.suffix == ".rs"

    @property
    def label(self) -> str:
        """What names it in a test's title, and to survey.py."""
        return "-".join([RUST.name if self.script.suffix == ".rs" else self.script.stem, *self.arguments])

    @property
    def adapter(self) -> list[str]:
        return [*command_for(self.script), *self.arguments]

    def version(self) -> str:
        if self.script.suffix == ".rs":
            locked = tomllib.loads((RUST / "Cargo.lock").read_text())["package"]
            return next(str(crate["version"]) for crate in locked if crate["name"] == self.package)
        if self.script.suffix == ".py":
            return importlib.metadata.version(self.package)
        manifest = HERE.parent / "node_modules" / self.package / "package.json"
        return str(json.loads(manifest.read_text())["version"])

    def greeting(self) -> Json:
        algorithms = ["fixed-window", "token-bucket", "sliding-log", "sliding-counter", "any"]
        hello = json.dumps({"op": "hello", "protocol": 1, "algorithms": algorithms}) + "\n"
        reply: Json = json.loads(subprocess.check_output(self.adapter, input=hello.encode()))
        return reply

    def check(self, *options: str) -> Json:
        """Checks it with its known faults left out."""
        waivers = [f"--waive={finding.file}" for finding in self.findings if finding.waived]
        return ratetwin(["check", *options, *waivers], self.ignored, self.adapter)

    def identify(self) -> Json | None:
        """The narrowest profile that fits it, with its known faults left out."""
        profile: Json | None = _output(["identify", "--seed=1"], self.adapter)["profile"]
        return profile


def _store(entry: Json) -> Store:
    script = RUST / "src/main.rs" if entry["adapter"] == "rust" else HERE / "stores" / entry["adapter"]
    arguments = entry.get("arguments", [])
    findings = [
        Finding(
            **{field: finding[field] for field in ("name", "title", "text", "rule")},
            ignored=finding.get("ignore", []),
            races=finding.get("races", False),
            waived=finding.get("waived", False),
            nightly=finding.get("nightly", script.suffix == ".rs"),
            script=script,
            arguments=arguments,
            options=["--with", finding["with"]] if "with" in finding else [],
        )
        for finding in entry.get("finding", [])
    ]
    return Store(
        script, arguments, entry["package"], entry.get("cases", 150), entry.get("ignore", []), findings
    )


STORES = [_store(entry) for entry in tomllib.loads((HERE / "catalog.toml").read_text())["store"]]
