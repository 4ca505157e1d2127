"""Points the standard library's clocks at a `Clock`, for the rest of the process's life."""

import datetime
import gc
import importlib
import sys
import threading
import time
import traceback
from types import FunctionType, SimpleNamespace
from typing import Any, Self

from ._clock import Clock, seconds
from ._types import Fake

# Their time-outs would never end on a clock that stands still.
_NEED_REAL_TIME = ("asyncio.base_events", "concurrent.futures._base", "queue", "selectors", "subprocess")


def install(clock: Clock, fake: Fake) -> None:
    if fake not in ("all", "date", "none"):
        raise ValueError(f'`fake` is "all", "date" or "none", not {fake!r}')
    if fake == "none":
        return
    real_time = SimpleNamespace(**vars(time))
    for name in _NEED_REAL_TIME:
        names = vars(importlib.import_module(name))
        if names.get("time") is time:
            names["time"] = real_time

    # Like a built-in function, a static method takes no `self` when a class holds it.
    fakes: list[tuple[object, str, object]] = [
        (time, "time", staticmethod(lambda: seconds(clock.date_ms))),
        (time, "time_ns", staticmethod(lambda: clock.date_ms * 1_000_000)),
        (datetime, "datetime", _fake_datetime(clock)),
    ]
    if fake == "all":
        for name in ("monotonic", "perf_counter"):
            fakes.append((time, name, staticmethod(lambda: seconds(clock.uptime_ms))))
            fakes.append((time, f"{name}_ns", staticmethod(lambda: clock.uptime_ms * 1_000_000)))
        fakes.append((threading, "Timer", _fake_timer(clock)))
    _replace_imported({id(getattr(module, name)): value for module, name, value in fakes})
    for module, name, value in fakes:
        setattr(module, name, value)


def _replace_imported(fakes: dict[int, object]) -> None:
    """Replaces what code outside the standard library took earlier, as `from time import time` does."""

    def is_foreign(module: object) -> bool:
        package = str(module).partition(".")[0]
        return package not in sys.stdlib_module_names and package != __package__

    def replace_in(names: dict[str, Any]) -> None:
        names.update({name: fakes[id(value)] for name, value in names.items() if id(value) in fakes})

    for name, module in list(sys.modules.items()):
        if is_foreign(name):
            replace_in(getattr(module, "__dict__", {}))
    for held in gc.get_objects():
        if type(held) is FunctionType and is_foreign(held.__module__):
            replace_in(held.__kwdefaults__ or {})
            if held.__defaults__:
                held.__defaults__ = tuple(fakes.get(id(value), value) for value in held.__defaults__)
        elif issubclass(type(held), type) and is_foreign(vars(held).get("__module__", "builtins")):
            for name, value in list(vars(held).items()):
                if id(value) in fakes:
                    setattr(held, name, fakes[id(value)])


def _fake_datetime(clock: Clock) -> type:
    real = datetime.datetime

    class AcceptsReal(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real) if cls is FakeDatetime else super().__instancecheck__(instance)

    class FakeDatetime(datetime.datetime, metaclass=AcceptsReal):
        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> Self:
            whole, ms = divmod(clock.date_ms, 1000)
            return cls.fromtimestamp(whole, tz).replace(microsecond=ms * 1000)

        @classmethod
        def utcnow(cls) -> Self:
            return cls.now(datetime.UTC).replace(tzinfo=None)

    # Pickle finds a class by its name.
    FakeDatetime.__module__ = "datetime"
    FakeDatetime.__name__ = FakeDatetime.__qualname__ = "datetime"
    return FakeDatetime


def _fake_timer(clock: Clock) -> type:
    class FakeTimer(threading.Timer):
        """Runs between calls on the adapter's own thread, so that a scenario repeats exactly."""

        _is_waiting = False

        def __init_subclass__(cls) -> None:
            # A subclass with a loop of its own needs a real thread.
            if "run" in vars(cls):
                for name in {"start", "is_alive", "join"} - vars(cls).keys():
                    setattr(cls, name, getattr(threading.Thread, name))

        def start(self) -> None:
            self._is_waiting = True
            clock.call_later(round(self.interval * 1000), self._fire)

        def is_alive(self) -> bool:
            return self._is_waiting and not self.finished.is_set()

        def join(self, timeout: float | None = None) -> None:
            """Returns at once: no time passes within a call."""

        def _fire(self) -> None:
            try:
                if not self.finished.is_set():
                    self.function(*self.args, **self.kwargs)
            except Exception:
                # On a thread of its own, it would have ended only that thread.
                traceback.print_exc()
            self.finished.set()

    return FakeTimer
