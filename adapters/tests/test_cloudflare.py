"""The Cloudflare stores of docs/backends.md, on Miniflare."""

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from test_guide import assert_shows

ADAPTERS = Path(__file__).parents[1]
EXAMPLES = ADAPTERS / "examples/cloudflare"
PAGE = (ADAPTERS.parent / "docs/backends.md").read_text().split("\n## Cloudflare\n")[1]
COMMANDS = re.findall(r"^\$ ratetwin (.*?)\n(.*?)(?=^\$|^```)", PAGE, re.DOTALL | re.MULTILINE)
KINDS = ["d1", "durable-object"]


@pytest.fixture(autouse=True)
def _leaves_nothing_behind(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[None]:
    if not (ADAPTERS / "node_modules/miniflare").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Miniflare: run adapters/ci.sh install")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    yield
    assert list(scratch.iterdir()) == []


class Adapter:
    """One that is spoken to by hand, in a process group of its own."""

    def __init__(self, kind: str, *store: Path) -> None:
        command = ["node", EXAMPLES / kind / "adapter.js", *store]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        self.ask(op="open", namespace="c1", window_ms=1000, limit=5, now=0)

    def ask(self, **request: object) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def count(self, key: str = "a", now: int = 0) -> Any:
        return self.ask(op="hit", key=key, now=now)["count"]

    def living(self) -> list[str]:
        listed = subprocess.check_output(["ps", "-Ao", "pgid=,stat=,comm="], text=True)
        rows = (line.split(maxsplit=2) for line in listed.splitlines())
        return [name for group, state, name in rows if int(group) == self.process.pid and state[0] != "Z"]

    def close(self) -> None:
        self.process.communicate(timeout=60)


def changed(kind: str, old: str, new: str, folder: Path) -> Path:
    source = (EXAMPLES / kind / "store.js").read_text()
    assert source.count(old) == 1
    (folder / "changed.js").write_text(source.replace(old, new))
    return folder / "changed.js"


def run(binary: str, arguments: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    command = [Path(binary).resolve(), arguments[0], "--save", folder / "failures", *arguments[1:]]
    return subprocess.run(command, cwd=ADAPTERS, capture_output=True, text=True, check=False)


def broken_rule(binary: str, kind: str, store: Path, folder: Path) -> Any:
    report = folder / "report.json"
    adapter = ["node", str(EXAMPLES / kind / "adapter.js"), str(store)]
    done = run(binary, ["check", "--seed", "1", "--json", str(report), "--", *adapter], folder)
    assert done.returncode == 1, done.stdout + done.stderr
    return json.loads(report.read_text())["subjects"][0]["failures"][0]["rule"]


@pytest.mark.parametrize("nth", range(3))
def test_the_pages_command_works_as_written(nth: int, binary: str, tmp_path: Path) -> None:
    assert len(COMMANDS) == 3
    arguments, excerpt = COMMANDS[nth]
    done = run(binary, shlex.split(arguments), tmp_path)
    assert done.returncode == ("racing" in arguments), done.stdout + done.stderr
    assert_shows(done.stdout, excerpt)


def test_an_object_that_is_read_and_written_in_two_calls_is_caught(binary: str, tmp_path: Path) -> None:
    racing = EXAMPLES / "durable-object/racing.js"
    assert broken_rule(binary, "durable-object", racing, tmp_path) == "agreement"


def test_an_object_that_awaits_a_fetch_is_caught_and_the_fetch_goes_nowhere(
    binary: str, tmp_path: Path
) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        pause = f"await (await fetch('http://127.0.0.1:{server.getsockname()[1]}/')).text(); window.count++;"
        store = changed("durable-object", "window.count++;", pause, tmp_path)
        assert broken_rule(binary, "durable-object", store, tmp_path) == "agreement"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("kind", KINDS)
def test_keys_stay_data(kind: str) -> None:
    keys = ["", "a", "A", "a\0", "a\0b", "a\\u0000", "1", "1.0", "'; --", "\xe9", "e\u0301"]
    keys += ["\ud800", "\ud801", "\ufffd", "k" * 100_000 + "a", "k" * 100_000 + "b"]
    with contextlib.closing(Adapter(kind)) as adapter:
        assert [adapter.count(key) for key in keys * 2] == [1] * len(keys) + [2] * len(keys)


def test_d1_deletes_a_window_a_minute_after_its_end() -> None:
    with contextlib.closing(Adapter("d1")) as adapter:
        for key, now, rows in [("a", 0, 1), ("b", 60_999, 2), ("c", 61_000, 2)]:
            adapter.count(key, now)
            assert adapter.ask(op="size", now=now) == {"size": rows}


def test_an_objects_alarm_empties_it(tmp_path: Path) -> None:
    store = changed("durable-object", "3_600_000", "0", tmp_path)
    with contextlib.closing(Adapter("durable-object", store)) as adapter:
        # The time that it is given stands still, so only the alarm can bring the count back to 1.
        adapter.count(now=999)
        for _ in range(1200):
            if adapter.count(now=999) == 1:
                return
            time.sleep(0.05)
        pytest.fail("the count was never deleted")


@pytest.mark.parametrize("ending", [None, signal.SIGTERM])
def test_workerd_ends_with_its_adapter(ending: signal.Signals | None) -> None:
    with contextlib.closing(Adapter("durable-object")) as adapter:
        assert adapter.count() == 1
        assert any("workerd" in name for name in adapter.living())
        if ending:
            adapter.process.send_signal(ending)
            adapter.process.wait(timeout=60)
    # After a signal, workerd is killed but not waited for.
    for _ in range(1200):
        if not adapter.living():
            return
        time.sleep(0.05)
    pytest.fail(f"{adapter.living()} outlived the adapter")
