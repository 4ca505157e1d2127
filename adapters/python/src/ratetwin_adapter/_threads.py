"""Puts `threading.Timer` on the scenario's clock."""

import functools
import sys
import threading
import traceback
from typing import Any

from ._clock import ADVICE, PATIENCE_MS, Clock, real

WATCHER = "ratetwin-watcher"

_POLLS_BEFORE_HINT = 3
_STUCK_HINT = (
    f"ratetwin-adapter: this call set a timer and has not returned, and may be waiting for it. {ADVICE}"
)


def fake_thread_timers(clock: Clock) -> None:
    """A timer runs between calls on the adapter's own thread, so that a scenario repeats exactly."""
    watcher = threading.Thread(target=_watch, args=[clock], name=WATCHER, daemon=True)
    first_timer = threading.Lock()

    def start(self: Any) -> None:
        # A subclass with a loop of its own needs a real thread.
        if clock.is_released or type(self).run is not threading.Timer.run:
            threading.Thread.start(self)
            return
        self._ratetwin_timer = clock.call_later(round(self.interval * 1000), functools.partial(_fire, self))
        if first_timer.acquire(blocking=False):
            watcher.start()

    def is_alive(self: Any) -> bool:
        if hasattr(self, "_ratetwin_timer"):
            return not self.finished.is_set()
        return threading.Thread.is_alive(self)

    def join(self: Any, timeout: float | None = None) -> None:
        """Runs a late timer. For any other it returns at once: no time passes within a call."""
        if not hasattr(self, "_ratetwin_timer"):
            if self.ident is not None:
                threading.Thread.join(self, timeout)
        elif self._ratetwin_timer.due <= clock.uptime_ms:
            with clock.lock:
                self._ratetwin_timer.run()

    for method in (start, is_alive, join):
        setattr(threading.Timer, method.__name__, method)


def _fire(timer: threading.Timer) -> None:
    try:
        if not timer.finished.is_set():
            timer.function(*timer.args, **timer.kwargs)
    except Exception:
        # On a thread of its own, it would have ended only that thread.
        traceback.print_exc()
    timer.finished.set()


def _watch(clock: Clock) -> None:
    """A call that lasts may be waiting for a timer. Late ones can safely run, and the rest get a hint."""
    call, polls = None, 0
    while not clock.is_released:
        real.sleep(PATIENCE_MS / 1000)
        with clock.lock:
            call, polls = clock.call, polls + 1 if clock.call == call else 0
            if call is None or polls == 0:
                continue
            while clock.run_late_timer():
                pass
            if polls == _POLLS_BEFORE_HINT and clock.call_has_timers():
                print(_STUCK_HINT, file=sys.stderr)
