"""The throttle of Django REST framework. `--with burst` adds threads, under which it loses hits."""

import argparse

from django.core.cache import cache
from django_common import configure

from ratetwin_adapter import Answer, Call, Opening, serve

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--with", dest="extra", choices=["burst"])
configure(culls=False)

# It reads the settings as it loads.
from rest_framework.throttling import SimpleRateThrottle  # noqa: E402


class Throttle(SimpleRateThrottle):  # type: ignore[misc]
    """Takes any whole number of seconds, where a rate's text names a second, minute, hour or day."""

    def __init__(self, opening: Opening) -> None:
        self.rate = opening
        super().__init__()

    def parse_rate(self, rate: Opening) -> tuple[int, int]:
        return rate.limit, rate.window_ms // 1000

    def get_cache_key(self, request: Call, _view: None) -> str:
        return request.key


class View:
    def __init__(self, opening: Opening) -> None:
        cache.clear()
        self.opening = opening

    def hit(self, call: Call) -> Answer:
        # A view makes a new throttle for each request.
        throttle = Throttle(self.opening)
        if throttle.allow_request(call, None):
            return {"allowed": True}
        return {"allowed": False, "retry_after_ms": throttle.wait() * 1000}


serve(
    View,
    name="Django REST framework",
    can=["burst"] if parser.parse_args().extra else [],
    profile={"algorithm": "sliding-log", "window_step_ms": 1000},
)
