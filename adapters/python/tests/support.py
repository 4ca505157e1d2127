import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from textwrap import dedent
from typing import Any

YEAR_9000 = 221_845_392_000_000

PRELUDE = """
import asyncio, datetime, os, threading, time
from ratetwin_adapter import *

class Base:
    def __init__(self, opening):
        self.opening = opening
        self.counts = {}
"""

HELLO = {"op": "hello", "protocol": 1}


def opening(now=0, **more):
    return {"op": "open", "namespace": "c1", "window_ms": 1000, "limit": 5, "now": now, **more}


def hit(now=0, **more):
    return {"op": "hit", "key": "a", "now": now, **more}


def burst(*hits):
    return {"op": "burst", "hits": hits}


def command(source):
    """The command that runs `source` with the package's names in scope."""
    return [sys.executable, "-E", "-c", PRELUDE + dedent(source)]


@dataclass
class Talk:
    lines: list[bytes]
    log: str
    status: int

    @property
    def replies(self):
        return [json.loads(line) for line in self.lines]


def talk(source, *requests):
    """Sends every request at once, as the harness may."""
    text = "".join(json.dumps(request, ensure_ascii=False) + "\n" for request in requests)
    run = subprocess.run(command(source), input=text.encode(), capture_output=True, timeout=60, check=False)
    return Talk(run.stdout.splitlines(), run.stderr.decode(), run.returncode)


def observe(
    *requests: object,
    early: str = "",
    setup: str = "pass",
    each: str = "pass",
    options: str = "",
    kind: str = "def",
) -> Any:
    """Runs `setup` at each open and `each` at each hit, and returns what they put in `seen`."""
    source = f"""
{early}
seen = []
def note(): seen.append(time.time_ns() // 10**6)
class T:
    def __init__(self, opening): {setup}
    {kind} hit(self, call): {each}; return 1
serve(T, {options})
import json
print(json.dumps(seen))
"""
    run = talk(source, *requests)
    assert run.status == 0, run.log
    assert not any(b"error" in line for line in run.lines), run.lines
    return json.loads(run.log.splitlines()[-1])


def terminate(source: str, *requests: object) -> Talk:
    """Sends SIGTERM once the adapter has logged a line, and returns the rest of its log."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command(source), stdin=pipe, stdout=pipe, stderr=pipe, text=True) as child:
        assert child.stdin
        assert child.stderr
        try:
            child.stdin.write("".join(json.dumps(request) + "\n" for request in requests))
            child.stdin.flush()
            child.stderr.readline()
            child.send_signal(signal.SIGTERM)
            status = child.wait(60)
            return Talk([], child.stderr.read(), status)
        finally:
            child.kill()
