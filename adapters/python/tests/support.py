import json
import subprocess
import sys
from dataclasses import dataclass
from textwrap import dedent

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
