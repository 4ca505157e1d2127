"""Puts asyncio's time and timers on the scenario's clock."""

import asyncio
import contextvars
import math
import selectors
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVarTuple

from ._clock import Clock, real
from ._threads import WATCHER

_Args = TypeVarTuple("_Args")

# How many turns the store's tasks get to come to rest. One that never sleeps would take them all.
_SETTLING_TURNS = 50

# A call that takes this many turns without blocking is polling for something.
_POLLING_TURNS = 10_000

# Where the callbacks of asyncio's own waits are defined.
_SLEEPS = "asyncio.futures"
_TIME_OUTS = ("asyncio.tasks", "asyncio.timeouts")

_origin = contextvars.ContextVar[tuple[object, int]]("origin", default=(None, -1))
"""The task of the call that the running code descends from, and the number of its opening."""


def fake_loop_time() -> None:
    """Every loop tells `time.monotonic`, but still runs its timers on real time."""
    real_call_at = asyncio.BaseEventLoop.call_at
    scheduler = vars(asyncio.base_events)

    def read(_loop: object) -> Any:
        return real.monotonic() if sys._getframe(1).f_globals is scheduler else time.monotonic()

    def call_later(loop: asyncio.BaseEventLoop, delay: float, *args: Any, **options: Any) -> object:
        return real_call_at(loop, real.monotonic() + delay, *args, **options)

    def call_at(loop: asyncio.BaseEventLoop, when: float, *args: Any, **options: Any) -> object:
        return loop.call_later(when - time.monotonic(), *args, **options)

    for name, method in {"time": read, "call_later": call_later, "call_at": call_at}.items():
        setattr(asyncio.BaseEventLoop, name, method)


def mark_as_call(clock: Clock) -> None:
    """Says that the harness is waiting for the running task."""
    _origin.set((asyncio.current_task(), clock.openings))


class ScenarioLoop(asyncio.SelectorEventLoop):
    """Timers follow the scenario, except the sleeps and time-outs of a call itself, which stay real."""

    _ready: deque[asyncio.Handle]

    def __init__(self, clock: Clock) -> None:
        super().__init__(_Selector(self._longest_block))
        self._clock = clock
        self._real_sleeps: list[asyncio.TimerHandle] = []
        self._busy_turns = 0
        self._is_settling = False

    def run_until_complete(self, future: Any) -> Any:
        self._real_sleeps.clear()
        self._busy_turns = 0
        result = super().run_until_complete(future)
        self._settle()
        return result

    def start_late_timers(self, turns: int) -> None:
        """Fires the timers that are due, and leaves the tasks that they wake after so many turns."""
        self._is_settling = True
        while self._clock.run_late_timer():
            pass
        self._settle(turns)

    def call_later(
        self,
        delay: float,
        callback: Callable[[*_Args], object],
        *args: *_Args,
        context: contextvars.Context | None = None,
    ) -> asyncio.TimerHandle:
        task, opening = _origin.get()
        start_real = super().call_later
        if self._clock.is_released or opening != self._clock.openings or not 0 < delay < math.inf:
            return start_real(delay, callback, *args, context=context)
        module = getattr(callback, "__module__", None)
        wakes_a_task = module == _SLEEPS or module in _TIME_OUTS
        if wakes_a_task and task is asyncio.current_task(self):
            handle = start_real(delay, callback, *args, context=context)
            # A sleep will wake the call, whereas a time-out only guards a wait for something else.
            if module == _SLEEPS:
                self._real_sleeps.append(handle)
            return handle

        context = contextvars.copy_context() if context is None else context
        handle = asyncio.TimerHandle(time.monotonic() + delay, callback, args, self, context)

        def run() -> None:
            if not handle.cancelled():
                callback(*args)

        def fire() -> None:
            if self.is_running():
                self.call_soon_threadsafe(run, context=context)
            elif not handle.cancelled():
                self.call_soon(run, context=context)
                if not self._is_settling:
                    self._settle()

        def drop() -> None:
            # The task may serve the next store too, so it sleeps on in real time.
            if wakes_a_task and not handle.cancelled():
                start_real(delay, run, context=context)

        self._clock.call_later(round(delay * 1000), fire, drop)
        return handle

    def _settle(self, turns: int = _SETTLING_TURNS) -> None:
        """Runs what is ready, so that it reads the clock and sets its timers before the next move."""
        self._is_settling = True
        try:
            for _ in range(turns):
                if not self._ready:
                    break
                self.stop()
                self.run_forever()
        finally:
            self._is_settling = False

    def _longest_block(self, timeout: float | None, sockets: int) -> float | None:
        if self._is_settling or self._clock.call is None or self._clock.is_released:
            return timeout
        self._busy_turns = self._busy_turns + 1 if timeout == 0 else 0
        if 0 < self._busy_turns < _POLLING_TURNS:
            return timeout
        is_stuck = (
            timeout != 0
            and sockets == 0
            and all(sleep.cancelled() for sleep in self._real_sleeps)
            and sum(thread.name != WATCHER for thread in threading.enumerate()) == 1
        )
        with self._clock.lock:
            pause = self._clock.unblock(is_stuck=is_stuck)
        return pause if timeout is None else min(pause, timeout)


class _Selector(selectors.DefaultSelector):
    """Asks before it blocks, which is the only sign that a call is waiting."""

    def __init__(self, longest_block: Callable[[float | None, int], float | None]) -> None:
        super().__init__()
        self._longest_block = longest_block

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        # One socket is the loop's own, on which another thread may already have woken it.
        if timeout != 0 and (events := super().select(0)):
            return events
        return super().select(self._longest_block(timeout, len(self.get_map()) - 1))
