"""Stores on a real Postgres and a real Memcached, behind the proxy that knows no protocol."""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import servers
from test_guide import assert_shows
from test_verdicts import python

from ratetwin_adapter import CheckFailed, check

TESTS = Path(__file__).parent
EXAMPLES = TESTS.parent / "examples"
PAGE = (TESTS.parents[1] / "docs/backends.md").read_text()
SESSIONS = [block.split("```")[0] for block in PAGE.split("```console\n$ ")[1:]]


def program(name: str) -> Path:
    found = servers.find(name)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


@pytest.fixture(autouse=True)
def _environment(binary: str, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    # One such as PGHOSTADDR would send the stores to a server that is not the tests'.
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    for name, value in {**servers.LOGIN, "RATETWIN_BIN": str(Path(binary).resolve())}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def postgres() -> Iterator[str]:
    with servers.postgres(program("postgres")) as server:
        yield server.address


@pytest.fixture
def memcached() -> Iterator[servers.Server]:
    with servers.memcached(program("memcached")) as server:
        yield server


def store(script: str, server: str, variant: str) -> list[str]:
    return [sys.executable, str(TESTS / f"{script}_stores.py"), server, variant]


def not_passed(verdict: str, adapter: list[str], **options: Any) -> Any:
    with pytest.raises(CheckFailed) as caught:
        check(adapter, seed=1, **options)
    assert caught.value.verdict == verdict, caught.value
    assert caught.value.report
    return caught.value.report["subjects"][0]


@pytest.mark.parametrize("name", ["store", "racing", "resending"])
def test_the_page_s_example_gives_what_it_shows(name: str, postgres: str) -> None:
    [session] = [session for session in SESSIONS if f"postgres_{name}.py" in session]
    command, _, shown = session.partition("\n")
    script = f"postgres_{name}.py"
    ours = {"ratetwin": os.environ["RATETWIN_BIN"], "python": sys.executable, script: str(EXAMPLES / script)}
    words = [ours.get(word, word) for word in shlex.split(command)[:-1]]
    done = subprocess.run([*words, postgres], capture_output=True, text=True, check=False)
    assert_shows(done.stdout, shown)
    assert done.returncode == (name != "store")
    assert servers.LOGIN["PGPASSWORD"] not in done.stdout
    assert "INSERT" not in done.stdout


def test_a_transaction_that_locks_its_row_passes(postgres: str) -> None:
    [report] = check(store("postgres", postgres, "locking"), seed=1, cases=64)["subjects"]
    assert report["reached"]["write landed after its caller gave up"]
    assert report["reached"]["overlapping calls"]
    for rule in ("expiry", "recovery"):
        assert report["skipped_because"][rule] == "the TCP proxy cannot see what the server stores"


def test_a_transaction_that_is_repeated_after_its_commit_is_caught(postgres: str) -> None:
    [failure] = not_passed("fail", store("postgres", postgres, "repeating"))["failures"]
    assert (failure["rule"], failure["calls"]) == ("at most once", 1)
    assert "turn off those retries" in failure["hint"]


def test_a_store_on_memcached_passes(memcached: servers.Server) -> None:
    [report] = check(store("memcached", memcached.address, "plain"), seed=1)["subjects"]
    assert report["missed"] == []


def test_a_resend_to_memcached_is_caught(memcached: servers.Server) -> None:
    [failure] = not_passed("fail", store("memcached", memcached.address, "resending"))["failures"]
    assert failure["rule"] == "at most once"


def replay(adapter: list[str], steps: list[dict[str, Any]], **fields: Any) -> str:
    Path("case.json").write_text(json.dumps(scenario(steps) | fields))
    command = [os.environ["RATETWIN_BIN"], "replay", "case.json", "--", *adapter]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def scenario(steps: list[dict[str, Any]]) -> dict[str, Any]:
    steps = [{"op": "hit", "key": "a", "at": 0} | step for step in steps]
    return {"format": 1, "window_ms": 60_000, "limit": 5, "steps": steps}


CUT = {"faults": [{"fault": {"dropped": {}}, "count": 1}]}
# The first two calls fill the pool, so a good connection is used before the dead one comes round again.
FOUND_LATER = [{}, {"overlap": True}, CUT, {"at": 10_000, "times": 4}]


def test_a_dead_connection_in_a_pool_may_fail_one_later_call(memcached: servers.Server) -> None:
    assert "PASS" in replay(store("memcached", memcached.address, "lazy"), FOUND_LATER)


def test_a_dead_connection_may_not_fail_calls_for_ever(memcached: servers.Server) -> None:
    output = replay(store("memcached", memcached.address, "stuck"), FOUND_LATER)
    assert "Broken rule: no unprovoked error" in output


def test_a_connection_that_an_earlier_case_cut_is_no_fault(memcached: servers.Server) -> None:
    assert "PASS" in replay(store("memcached", memcached.address, "lazy"), [{}], earlier=[scenario([CUT])])


def test_a_store_that_goes_round_the_proxy_has_not_been_checked(memcached: servers.Server) -> None:
    [problem] = not_passed("inconclusive", store("memcached", memcached.address, "bypassing"), cases=5)[
        "problems"
    ]
    assert "no call went through the proxy" in problem


def test_a_server_that_is_stuck_is_not_the_store_s_hang(memcached: servers.Server) -> None:
    memcached.process.send_signal(signal.SIGSTOP)
    try:
        report = not_passed("inconclusive", store("memcached", memcached.address, "plain"), timeout="1s")
    finally:
        memcached.process.send_signal(signal.SIGCONT)
    assert "the server leaves requests unanswered" in report["problems"][0]


def test_a_server_with_no_room_for_a_connection_is_no_fault_of_the_store_s() -> None:
    source = """
    class Store:
        def __init__(self, opening): pass
        def hit(self, call): raise OSError("FATAL:  sorry, too many clients already")
    serve(Store)"""
    [problem] = not_passed("inconclusive", python(source))["problems"]
    assert "the server takes no more connections" in problem


def test_a_node_adapter_may_start_its_server_on_a_new_port_each_time() -> None:
    helper = (TESTS.parent / "node/src/index.js").as_uri()
    source = f"""
    import {{ serve }} from "{helper}";
    import {{ once }} from "node:events";
    import {{ connect, createServer }} from "node:net";
    const counts = new Map();
    const server = createServer((socket) => socket.on("error", () => {{}}).on("data", (name) => {{
      counts.set(`${{name}}`, (counts.get(`${{name}}`) ?? 0) + 1);
      socket.end(String(counts.get(`${{name}}`)));
    }}));
    await once(server.listen(0, "127.0.0.1"), "listening");
    const send = async (port, name) => {{
      const socket = connect(port, "127.0.0.1");
      socket.write(name);
      for await (const reply of socket) return Number(reply);
      throw new Error("closed");
    }};
    serve({{
      name: "own-server",
      profile: {{ backend: "tcp", server: `localhost:${{server.address().port}}`, keys: "plain" }},
      open: (opening) => opening,
      hit({{ endpoint, namespace, window_ms }}, {{ key, now }}) {{
        const name = [namespace, Math.floor(now / window_ms), key].join();
        return send(new URL(endpoint).port, name).catch(() => send(new URL(endpoint).port, name));
      }},
    }});"""
    [failure] = not_passed("fail", ["node", "--input-type=module", "--eval", source])["failures"]
    # Each rerun is in a new process.
    assert (failure["rule"], failure["failed_reruns"]) == ("at most once", 3)
