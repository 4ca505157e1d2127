"""django-ratelimit on the cache in local memory.

`--with default-cache` keeps that cache's cap, and `--with first-window` lets the clock start in 1970.
"""

import argparse

from django.core.cache import cache
from django_common import configure
from django_ratelimit.core import get_usage

from ratetwin_adapter import Answer, Call, Opening, Profile, serve

YEAR_2000_MS = 946_684_800_000


class Usage:
    def __init__(self, opening: Opening) -> None:
        cache.clear()
        self.rate = f"{opening.limit}/{opening.window_ms // 1000}s"

    def hit(self, call: Call) -> Answer:
        usage = get_usage(None, group="g", key=lambda *_: call.key, rate=self.rate, increment=True)
        return {"allowed": not usage["should_limit"], "count": usage["count"]}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--with", dest="extra", choices=["default-cache", "first-window"])
extra = parser.parse_args().extra
configure(culls=extra == "default-cache")

profile: Profile = {"anchor": "per-key", "window_step_ms": 1000}
if extra != "first-window":
    profile["time_min_ms"] = YEAR_2000_MS

serve(Usage, name="django-ratelimit", can=["burst"], profile=profile)
