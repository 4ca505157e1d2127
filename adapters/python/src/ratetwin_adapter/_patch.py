"""Points the standard library's clocks at a `Clock`, until it is released."""

import ctypes
import datetime
import functools
import gc
import importlib
import time
from collections.abc import Callable
from types import BuiltinMethodType
from typing import Any, get_args

from ._clock import Clock, real, seconds
from ._loop import fake_loop_time
from ._references import redirect
from ._threads import fake_thread_timers
from ._types import Fake

_Fakes = dict[str, Callable[..., object]]

# Their time-outs would never end on a clock that stands still.
_NEED_REAL_TIME = (
    "concurrent.futures._base",
    "multiprocessing.connection",
    "queue",
    "sched",
    "selectors",
    "socketserver",
    "subprocess",
)

_DATE_CLOCKS = ("CLOCK_REALTIME", "CLOCK_TAI")
_MONOTONIC_CLOCKS = ("CLOCK_MONOTONIC", "CLOCK_MONOTONIC_RAW", "CLOCK_BOOTTIME", "CLOCK_UPTIME_RAW")


def install(clock: Clock, fake: Fake) -> None:
    if fake not in get_args(Fake):
        raise ValueError(f'`fake` is "all", "clocks", "date" or "none", not {fake!r}')
    if fake == "none":
        return
    for name in _NEED_REAL_TIME:
        names = vars(importlib.import_module(name))
        if names.get("time") is time:
            names["time"] = real

    fakes = _date_functions(clock) | _posix_functions(clock, monotonic=fake != "date")
    if fake != "date":
        fakes |= _monotonic_functions(clock)
        fake_loop_time()
    if fake == "all":
        fake_thread_timers(clock)
    swaps: list[tuple[object, object]] = []
    for name, function in fakes.items():
        if hasattr(time, name):
            # Like a built-in function, a static method takes no `self` when a class holds it.
            setattr(time, name, staticmethod(_until_released(clock, name, function)))
            swaps.append((getattr(real, name), getattr(time, name)))
    redirect(swaps + _fake_datetime(), spare=vars(real))


def _until_released(clock: Clock, name: str, fake: Callable[..., object]) -> Callable[..., object]:
    def read(*args: object) -> object:
        return getattr(real, name)(*args) if clock.is_released else fake(*args)

    read.__module__, read.__name__, read.__qualname__ = "time", name, name
    return read


def _date_functions(clock: Clock) -> _Fakes:
    def or_now(name: str, given: float | None = None) -> object:
        return getattr(real, name)(clock.date_ms // 1000 if given is None else given)

    return {
        "time": lambda: seconds(clock.date_ms),
        "time_ns": lambda: clock.date_ms * 1_000_000,
        **{name: functools.partial(or_now, name) for name in ("gmtime", "localtime", "ctime")},
        "asctime": lambda *given: real.asctime(*given or [time.localtime()]),
        "strftime": lambda layout, *given: real.strftime(layout, *given or [time.localtime()]),
    }


def _monotonic_functions(clock: Clock) -> _Fakes:
    return {
        **dict.fromkeys(("monotonic", "perf_counter"), lambda: seconds(clock.uptime_ms)),
        **dict.fromkeys(("monotonic_ns", "perf_counter_ns"), lambda: clock.uptime_ms * 1_000_000),
    }


def _posix_functions(clock: Clock, *, monotonic: bool) -> _Fakes:
    fields = {getattr(time, name, None): "date_ms" for name in _DATE_CLOCKS}
    if monotonic:
        fields |= {getattr(time, name, None): "uptime_ms" for name in _MONOTONIC_CLOCKS}

    def read(name: str, from_ms: Callable[[int], float], which: int) -> object:
        return from_ms(getattr(clock, fields[which])) if which in fields else getattr(real, name)(which)

    return {
        "clock_gettime": functools.partial(read, "clock_gettime", seconds),
        "clock_gettime_ns": functools.partial(read, "clock_gettime_ns", lambda ms: ms * 1_000_000),
    }


def _fake_datetime() -> list[tuple[object, object]]:
    """Changes the classes in place. Returns the methods that were taken earlier, with their successors."""

    def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> datetime.datetime:
        whole, ns = divmod(time.time_ns(), 1_000_000_000)
        return cls.fromtimestamp(whole, tz).replace(microsecond=ns // 1000)

    def utcnow(cls: type[datetime.datetime]) -> datetime.datetime:
        return now(cls, datetime.UTC).replace(tzinfo=None)

    def today(cls: type[datetime.date]) -> datetime.date:
        return now(cls) if issubclass(cls, datetime.datetime) else cls.fromtimestamp(time.time())

    _set_class_method(datetime.datetime, now)
    _set_class_method(datetime.datetime, utcnow)
    _set_class_method(datetime.date, today)
    return [
        (method, getattr(method.__self__, method.__name__))
        for method in gc.get_objects()
        if type(method) is BuiltinMethodType
        and method.__name__ in ("now", "utcnow", "today")
        and isinstance(method.__self__, type)
        and issubclass(method.__self__, datetime.date)
    ]


def _set_class_method(cls: type, function: Callable[..., Any]) -> None:
    """`setattr` refuses a built-in class, and a subclass in its place would miss earlier subclasses."""
    (names,) = gc.get_referents(vars(cls))
    names[function.__name__] = classmethod(function)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))
