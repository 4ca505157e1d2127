"""Checks itself through the Python helper. Given how much to count for each hit, it is the adapter."""

import sys
import time

from ratetwin_adapter import Answer, Call, CheckFailed, Decision, NotApplied, Opening, Profile, check, serve

# Only its name is needed here.
ALLOWED = Decision(allowed=True)


class Store:
    def __init__(self, opening: Opening) -> None:
        self.window_ms, self.limit = opening.window_ms, opening.limit
        self.counts: dict[tuple[str, int], int] = {}

    def hit(self, call: Call) -> Answer:
        if len(call.key.encode()) > 100:
            raise NotApplied("the key is too long")
        assert time.time_ns() // 1_000_000 == call.now
        place = call.key, call.now // self.window_ms
        self.counts[place] = count = self.counts.get(place, 0) + call.cost * int(sys.argv[1])
        return Answer(count=count, allowed=count <= self.limit)

    def peek(self, call: Call) -> int:
        return self.counts.get((call.key, call.now // self.window_ms), 0)


if len(sys.argv) > 1:
    serve(Store, name="helped", can=["cost"], profile=Profile(key_max_bytes=100), fake="all")
else:
    passed = check(
        [sys.executable, __file__, "1"],
        seed=1,
        cases=5,
        time="10m",
        timeout="60s",
        keep_going=True,
        ignore=["expiry"],
        save="kept",
        args=["--jobs", "1"],
    )
    assert passed["subjects"][0]["name"] == "helped"
    try:
        check([sys.executable, __file__, "2"], seed=1, cases=5, timeout="60s")
    except CheckFailed as failed:
        print(passed["verdict"], failed.report and failed.verdict)
