import json
import random
import time

import pytest

from ratetwin_adapter._clock import seconds
from support import hit, opening, talk

YEAR_9000 = 221_845_392_000_000


def observe(*requests, early="", setup="pass", each="pass", options="", kind="def"):
    """Runs `setup` at each open and `each` at each hit, and returns what they put in `seen`."""
    source = f"""
{early}
seen = []
def note(): seen.append(time.time_ns() // 10**6)
class T:
    def __init__(self, opening): {setup}
    {kind} hit(self, call): {each}; raise OSError(json.dumps(seen))
import json
serve(T, {options})
"""
    return json.loads(talk(source, *requests).replies[-1]["error"].removeprefix("OSError: "))


def test_seconds_keep_milliseconds_and_whole_second_windows_exact():
    draw = random.Random(1)
    for _ in range(50_000):
        ms, window = draw.getrandbits(draw.randint(1, 47)), draw.getrandbits(draw.randint(1, 36))
        assert int(seconds(ms) * 1000) == round(seconds(ms) * 1000) == ms
        assert seconds(ms) + window == seconds(ms + window * 1000)


def test_references_taken_before_serve_follow_the_clock():
    early = """
from time import time as imported
from datetime import datetime as Imported
def default(timer=time.time): return timer()
def keyword(*, timer=time.time): return timer()
class Holder: timer = time.time
made = Imported(2020, 1, 1)
"""
    each = """seen.extend([time.time(), imported(), default(), keyword(), Holder().timer(),
        Imported.now().timestamp(), isinstance(made, Imported), isinstance(1, Imported)])"""
    assert observe(opening(), hit(5500), early=early, each=each) == [5.5] * 6 + [True, False]


def test_datetime_is_exact_in_any_century_and_can_be_pickled():
    each = """import pickle; now = datetime.datetime.now(datetime.UTC); seen.extend(
        [pickle.loads(pickle.dumps(now)).isoformat(), datetime.datetime.utcnow().isoformat()])"""
    seen = observe(opening(), hit(YEAR_9000 + 1), each=each)
    assert seen == ["9000-01-01T00:00:00.001000+00:00", "9000-01-01T00:00:00.001000"]


def test_a_step_back_moves_the_date_but_neither_monotonic_time_nor_timers():
    setup = "threading.Timer(0.75, note).start()"
    each = "seen.append([time.time(), time.monotonic(), time.perf_counter_ns()])"
    seen = observe(opening(5000), hit(5500), hit(2000), hit(2250), setup=setup, each=each)
    assert seen == [[5.5, 1.5, 1.5e9], [2, 1.5, 1.5e9], 2250, [2.25, 1.75, 1.75e9]]


def test_timers_run_in_order_unless_cancelled_and_may_fail():
    setup = """self.timers = [threading.Timer(ms / 1000, note) for ms in (30, 10, 20, 31)]; [
        timer.start() for timer in [threading.Timer(0, int, ["x"]), *self.timers]]; self.timers[2].cancel()"""
    each = "seen.append([timer.is_alive() for timer in self.timers])"
    assert observe(opening(), hit(30), setup=setup, each=each) == [10, 30, [False, False, False, True]]


def test_a_timer_subclass_with_its_own_run_gets_a_thread():
    each = """own = type("Own", (threading.Timer,), {"run": lambda _: note()})(9, None
        ); own.start(); own.join()"""
    assert observe(opening(), hit(4), each=each) == [4]


def test_over_centuries_a_repeating_timer_runs_its_first_repeats_and_its_last():
    early = "def again(): threading.Timer(1, lambda: [note(), again()]).start()"
    seen = observe(opening(), hit(YEAR_9000 + 5), hit(YEAR_9000 + 2000), early=early, setup="again()")
    assert seen == [*range(1000, 100_001, 1000), YEAR_9000, YEAR_9000 + 1000, YEAR_9000 + 2000]


def test_an_open_may_start_lower_and_drops_the_last_stores_timers():
    setup = "threading.Timer(0.01, note).start()"
    assert observe(opening(YEAR_9000), opening(3), hit(YEAR_9000 + 99), setup=setup) == [13]


@pytest.mark.parametrize(
    "wait",
    [
        "await asyncio.sleep(0.002)",
        "import concurrent.futures as f; f.wait([f.Future()], 0.002)",
        "threading.Condition.wait_for(held := threading.Condition(), lambda: not held.acquire(), 0.002)",
    ],
)
def test_the_standard_librarys_time_outs_still_end(wait):
    assert observe(opening(), hit(7), each=f"{wait}; note()", kind="async def") == [7]


@pytest.mark.parametrize("options", ["fake='date'", "profile={'backend': 'redis'}"])
def test_the_date_alone_can_be_faked(options):
    each = "timer = threading.Timer(0.002, note); timer.start(); timer.join()"
    assert observe(opening(), hit(7), each=each, options=options) == [7]


def test_under_real_clock_nothing_is_faked():
    before = time.time_ns() // 10**6
    assert observe(opening(), hit(), each="note()", options="profile={'real_clock': True}")[0] >= before
