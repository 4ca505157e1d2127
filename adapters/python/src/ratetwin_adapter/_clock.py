"""The process's clock, under the scenario's control."""

import heapq
import itertools
import math
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

real = SimpleNamespace(**vars(time))
"""The `time` module as it was before anything was faked."""

PATIENCE_MS = 250
"""How long a call may wait for something else before it is taken to be waiting for a timer."""

# Never 0, which caches take for "no time recorded".
_UPTIME_AT_OPEN_MS = 1000

# How often a timer that starts itself again runs within one move before it skips to its last repeat.
_MAX_REPEATS = 100

# The finest step that a float of seconds can hold until the year 10000.
_STEPS_A_SECOND = 2**15

ADVICE = 'To leave timers on real time, pass `fake="clocks"` to `serve`.'
_EARLY_HINT = f"ratetwin-adapter: a call seemed to wait for a timer, so timers ran early. {ADVICE}"


def seconds(ms: int) -> float:
    """Rounded up to a step on which `int(t * 1000)` and the addition of whole seconds are exact.

    Plain `ms / 1000` would put a store on the wrong side of a boundary: `int(1.001 * 1000)` is 1000.
    """
    return -(-ms * _STEPS_A_SECOND // 1000) / _STEPS_A_SECOND


@dataclass(slots=True)
class Timer:
    due: int
    order: int
    repeats: int
    """How many callbacks in a row led to it, within the move that made it."""
    wait_ms: float
    """How long the call that set it would have to wait for it."""
    callback: Callable[[], None] | None
    """Absent once it has run."""
    on_drop: Callable[[], None] | None
    """Only the event loop's timers have one."""

    def run(self) -> None:
        callback, self.callback = self.callback, None
        if callback:
            callback()


class Clock:
    """A date, a monotonic time and the callbacks that wait for it."""

    def __init__(self) -> None:
        self.date_ms: int = real.time_ns() // 1_000_000
        self.uptime_ms = _UPTIME_AT_OPEN_MS
        self.openings = 0
        self.is_released = False
        self.call: int | None = None
        """The number of the call in progress."""
        self.lock = threading.RLock()
        """Held by a thread that runs timers during a call."""
        self._waiting: list[tuple[int, int, Timer]] = []
        # Apart from the rest until the call that set them ends, since it most likely waits for these.
        self._new: list[Timer] = []
        self._order = itertools.count()
        self._target_ms = 0
        self._repeats = 0
        self._blocked_at: float | None = None
        self._waited_ms = 0.0
        self._has_hinted = False

    def restart_at(self, now: int) -> None:
        """Starts afresh, dropping the timers that the last store left."""
        self.date_ms = now
        self.uptime_ms = _UPTIME_AT_OPEN_MS
        self.openings += 1
        self._has_hinted = False
        self._drop_timers()

    def release(self) -> None:
        """Gives the process its real time back."""
        self.is_released = True
        self._drop_timers()

    def begin_call(self, now: int | None = None, *, late: bool = False) -> None:
        """Moves to `now`. If `late`, the timers that fall due on the way wait for `end_call`.

        A step back moves the date alone, as a correction of the system's clock does.
        """
        if now is not None:
            if now > self.date_ms:
                target_ms = self.uptime_ms + now - self.date_ms
                if not late:
                    self._run_until(target_ms)
                self.uptime_ms = target_ms
            self.date_ms = now
        self.call = next(self._order)

    def end_call(self) -> None:
        with self.lock:
            self.call = self._blocked_at = None
            self._waited_ms = 0
        self._run_until(self.uptime_ms)

    def call_later(
        self, delay_ms: int, callback: Callable[[], None], on_drop: Callable[[], None] | None = None
    ) -> Timer:
        delay_ms = max(delay_ms, 1)
        due = self.uptime_ms + delay_ms
        repeats = self._repeats if due <= self._target_ms else 0
        if repeats >= _MAX_REPEATS:
            due = self._target_ms - (self._target_ms - due) % delay_ms
        timer = Timer(due, next(self._order), repeats, self._waited_ms + delay_ms, callback, on_drop)
        self._new.append(timer)
        return timer

    def call_has_timers(self) -> bool:
        return any(timer.callback for timer in self._new)

    def run_late_timer(self) -> bool:
        """Runs the first timer that is already due, if there is one."""
        first = self._first()
        if not first or first.due > self.uptime_ms:
            return False
        first.run()
        return True

    def unblock(self, *, is_stuck: bool) -> float:
        """Runs a timer that a blocked call may be waiting for, once it has really waited that long.

        `is_stuck` says that nothing else could wake it. Returns the seconds after which to ask again.
        """
        now: float = real.monotonic()
        self._blocked_at = self._blocked_at or now
        blocked_ms = (now - self._blocked_at) * 1000
        if not is_stuck and blocked_ms < PATIENCE_MS:
            return (PATIENCE_MS - blocked_ms) / 1000
        if self.run_late_timer():
            return 0
        wait_ms, timer = self._awaited(is_stuck=is_stuck)
        if not timer or wait_ms > blocked_ms:
            return min(wait_ms - blocked_ms, PATIENCE_MS) / 1000
        if not self._has_hinted:
            self._has_hinted = True
            print(_EARLY_HINT, file=sys.stderr)
        self._waited_ms = max(self._waited_ms, wait_ms)
        timer.run()
        return 0

    def _awaited(self, *, is_stuck: bool) -> tuple[float, Timer | None]:
        """The likeliest timer to wake the call. One that may just be slow gets only the event loop's."""

        def may_run(timer: Timer) -> bool:
            return timer.callback is not None and (is_stuck or timer.on_drop is not None)

        self._first()
        choices = [(timer.wait_ms, timer.order, timer) for timer in self._new if may_run(timer)]
        older = self._waiting[:1] if is_stuck else [entry for entry in self._waiting if may_run(entry[2])]
        if older:
            due, order, timer = min(older)
            # An older timer more likely ends a window, which must not happen early.
            choices.append((max(due - self.uptime_ms, PATIENCE_MS if choices else 0), order, timer))
        wait_ms, _, first = min(choices, default=(math.inf, 0, None))
        return wait_ms, first

    def _run_until(self, target_ms: int) -> None:
        """Runs what falls due, in order and each at its own time, or now if that has passed."""
        self._target_ms = target_ms
        while self._new or self._waiting:
            self._file_new()
            first = self._first()
            if not first or first.due > target_ms:
                break
            step = max(first.due - self.uptime_ms, 0)
            self.date_ms += step
            self.uptime_ms += step
            self._repeats = first.repeats + 1
            first.run()
        self._repeats = 0

    def _file_new(self) -> None:
        while self._new:
            timer = self._new.pop()
            heapq.heappush(self._waiting, (timer.due, timer.order, timer))

    def _first(self) -> Timer | None:
        while self._waiting and not self._waiting[0][2].callback:
            heapq.heappop(self._waiting)
        return self._waiting[0][2] if self._waiting else None

    def _drop_timers(self) -> None:
        self._file_new()
        dropped, self._waiting = self._waiting, []
        for _, _, timer in dropped:
            if timer.callback and timer.on_drop:
                timer.on_drop()
