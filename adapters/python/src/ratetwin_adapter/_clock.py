"""The process's clock, under the scenario's control."""

import heapq
import itertools
import time
from collections.abc import Callable

# Never 0, which caches take for "no time recorded".
_UPTIME_AT_OPEN_MS = 1000

# How often a timer that starts itself again runs within one move before it skips to its last repeat.
_MAX_REPEATS = 100

# The finest step that a float of seconds can hold until the year 10000.
_STEPS_A_SECOND = 2**15


def seconds(ms: int) -> float:
    """Rounded up to a step on which `int(t * 1000)` and the addition of whole seconds are exact.

    Plain `ms / 1000` would put a store on the wrong side of a boundary: `int(1.001 * 1000)` is 1000.
    """
    return -(-ms * _STEPS_A_SECOND // 1000) / _STEPS_A_SECOND


class Clock:
    """A date, a monotonic time and the callbacks that wait for it."""

    def __init__(self) -> None:
        self.date_ms = time.time_ns() // 1_000_000
        self.uptime_ms = _UPTIME_AT_OPEN_MS
        self._waiting: list[tuple[int, int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._target_ms = 0
        self._repeats = 0

    def restart_at(self, now: int) -> None:
        """Starts afresh, dropping the timers that the last store left."""
        self.date_ms = now
        self.uptime_ms = _UPTIME_AT_OPEN_MS
        self._waiting.clear()

    def move_to(self, now: int) -> None:
        """A step back moves the date alone, as a correction of the system's clock does."""
        if now > self.date_ms:
            self._target_ms = self.uptime_ms + now - self.date_ms
            while self._waiting and self._waiting[0][0] <= self._target_ms:
                due, _, repeats, callback = heapq.heappop(self._waiting)
                self.date_ms += due - self.uptime_ms
                self.uptime_ms = due
                self._repeats = repeats + 1
                callback()
            self._repeats = 0
            self.uptime_ms = self._target_ms
        self.date_ms = now

    def call_later(self, delay_ms: int, callback: Callable[[], None]) -> None:
        delay_ms = max(delay_ms, 1)
        due = self.uptime_ms + delay_ms
        repeats = self._repeats if due <= self._target_ms else 0
        if repeats >= _MAX_REPEATS:
            due = self._target_ms - (self._target_ms - due) % delay_ms
        heapq.heappush(self._waiting, (due, next(self._order), repeats, callback))
