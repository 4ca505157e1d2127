"""Runs a burst's calls on threads, so that they really overlap."""

import random
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Hit = TypeVar("_Hit")
_Result = TypeVar("_Result")

_THREADS = 8

# With a backend, the harness orders the requests that wait, so each hit needs a thread to wait on.
_THREADS_WITH_BACKEND = 64

# Pausing is slow, so in a long burst each thread's later hits rely on the interpreter's own switches.
_PAUSED_HITS = 16
_SWITCH_INTERVAL_S = 1e-5


class Racers:
    """A pool of threads that start together."""

    def __init__(self, *, has_backend: bool) -> None:
        self._threads = _THREADS_WITH_BACKEND if has_backend else _THREADS
        self._paused_hits = 0 if has_backend else _PAUSED_HITS
        self._pool = ThreadPoolExecutor(self._threads)
        self._random = random.Random(0)

    def run(self, call: Callable[[_Hit], _Result], hits: Sequence[_Hit]) -> list[_Result]:
        """Deals the hits out in turn, since neighbours in the list are the ones meant to race."""
        lanes = min(self._threads, len(hits))
        start = threading.Barrier(lanes or 1)

        def run_lane(lane: int) -> list[_Result]:
            mine = hits[lane::lanes]
            start.wait()
            sys.setprofile(self._pause)
            try:
                results = [call(hit) for hit in mine[: self._paused_hits]]
            finally:
                sys.setprofile(None)
            return results + [call(hit) for hit in mine[self._paused_hits :]]

        usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        try:
            by_lane = list(self._pool.map(run_lane, range(lanes)))
        finally:
            sys.setswitchinterval(usual_interval)
        return [by_lane[index % lanes][index // lanes] for index in range(len(hits))]

    def _pause(self, _frame: object, event: str, _argument: object) -> None:
        """Lets other threads in, but only where the interpreter might have: a race found here is real.

        Left alone, a thread would finish a short call before the next one woke.
        """
        if event in ("call", "c_return") and self._random.random() < 0.5:
            time.sleep(1e-6)
