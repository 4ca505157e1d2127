"""The stores and findings of catalog.toml, and the commands that check them."""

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
Json = dict[str, Any]


def command_for(script: Path) -> list[str]:
    return [sys.executable if script.suffix == ".py" else "node", str(script)]


def ratetwin(arguments: list[str], ignored: list[str], adapter: list[str]) -> Json:
    """The harness's report on the adapter. It runs in a folder of its own, where failures are saved."""
    binary = os.environ.get("RATETWIN_BIN") or "ratetwin"
    binary = str(Path(binary).resolve()) if os.sep in binary else binary
    options = [*arguments, *(f"--ignore={rule}" for rule in ignored), "--json=-"]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [binary, *options, "--", *adapter], cwd=folder, capture_output=True, check=False
        )
    if not done.stdout:
        raise RuntimeError(done.stderr.decode())
    report: Json = json.loads(done.stdout)["subjects"][0]
    return report


@dataclass(frozen=True)
class Finding:
    name: str
    title: str
    text: str
    rule: str
    ignored: list[str]
    races: bool
    adapter: list[str]

    @property
    def file(self) -> Path:
        return HERE.parents[1] / "corpus/real" / f"{self.name}.json"

    @property
    def confirmation(self) -> Path:
        in_python = HERE / "confirm" / f"{self.name.replace('-', '_')}.py"
        return in_python if in_python.exists() else HERE / "confirm" / f"{self.name}.js"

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
    package: str
    ignored: list[str]
    findings: list[Finding]

    def version(self) -> str:
        if self.script.suffix == ".py":
            return importlib.metadata.version(self.package)
        manifest = HERE.parent / "node_modules" / self.package / "package.json"
        return str(json.loads(manifest.read_text())["version"])

    def greeting(self) -> Json:
        hello = b'{"op":"hello","protocol":1}\n'
        reply: Json = json.loads(subprocess.check_output(command_for(self.script), input=hello))
        return reply

    def check(self, *options: str) -> Json:
        """Checks it with its known faults left out."""
        return ratetwin(["check", *options], self.ignored, command_for(self.script))


def _store(entry: Json) -> Store:
    script = HERE / "stores" / entry["adapter"]
    findings = [
        Finding(
            **{field: finding[field] for field in ("name", "title", "text", "rule")},
            ignored=finding.get("ignore", []),
            races=finding.get("races", False),
            adapter=command_for(script) + (["--with", finding["with"]] if "with" in finding else []),
        )
        for finding in entry.get("finding", [])
    ]
    return Store(script, entry["package"], entry.get("ignore", []), findings)


STORES = [_store(entry) for entry in tomllib.loads((HERE / "catalog.toml").read_text())["store"]]
