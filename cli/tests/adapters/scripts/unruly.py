"""A correct store behind an adapter that misbehaves in the way that its arguments name."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

HABIT, *DETAILS = sys.argv[1:]
SLEEPER = [sys.executable, "-c", "import time; time.sleep(120)"]


def write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


def flood_standard_error() -> None:
    while True:
        os.write(2, b"noise " * 10_000)


def start_family(*, one_leaves_group: bool) -> None:
    """Starts processes that hold the pipes open, and lists them and itself in a file."""
    children = [subprocess.Popen(SLEEPER), subprocess.Popen(SLEEPER, start_new_session=one_leaves_group)]
    with Path(DETAILS[0]).open("a") as file:
        file.write("".join(f"{pid}\n" for pid in [os.getpid(), *(child.pid for child in children)]))


def at_third_hit(line: str) -> str:
    """What it writes in place of the reply to a key's third hit in a window."""
    if HABIT in ("dies", "family-dies"):
        print("out of cheese", file=sys.stderr)
        os._exit(3)
    if HABIT == "dies-mid-line":
        write(line[:5])
        os.kill(os.getpid(), signal.SIGKILL)
    if HABIT == "exits":
        sys.exit()
    if HABIT in ("hangs", "family-hangs", "group-hangs"):
        time.sleep(120)
    while HABIT == "endless-line":
        write("x" * 65_536)
    while HABIT == "drips":
        write(" ")
        time.sleep(0.01)
    if HABIT in ("says", "says-farewell"):
        print("about to say it", file=sys.stderr)
        return DETAILS[0] + "\n"
    if HABIT == "adds":
        return DETAILS[0] + "\n" + line
    return line * 2 if HABIT == "repeats" else line


def main() -> None:
    if HABIT == "floods-stderr":
        threading.Thread(target=flood_standard_error, daemon=True).start()
    if HABIT.startswith(("family", "group")):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        start_family(one_leaves_group=HABIT.startswith("family"))
    counts, window_ms = Counter[tuple[str, int]](), 1
    for request in map(json.loads, sys.stdin.buffer):
        line = "{}\n"
        if request["op"] == "hello":
            line = '{"protocol":1,"name":"unruly"}\n'
        elif request["op"] == "open":
            counts, window_ms = Counter(), request["window_ms"]
            if HABIT == "never-opens" or (HABIT == "needs-long-windows" and window_ms < 1000):
                line = '{"error":"no such window"}\n'
            if HABIT == "ignores-open":
                continue
        else:
            entry = (request["key"], request["now"] // window_ms)
            counts[entry] += 1
            if HABIT == "crawls" and len(counts) > 60:
                time.sleep(0.002)
            line = json.dumps({"count": counts[entry], "mood": "fine"}) + "\n"
            line = at_third_hit(line) if counts[entry] == 3 else line
        write(line.replace("\n", "\r\n") if HABIT == "crlf" else line)
    if HABIT == "says-farewell":
        write('goodbye\n{"level":"info"}\n')
    if HABIT == "family-stays":
        time.sleep(120)
    os._exit(0)


main()
