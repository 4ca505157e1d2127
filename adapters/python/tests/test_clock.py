import random
import time

import pytest

from ratetwin_adapter._clock import seconds
from support import YEAR_9000, hit, observe, opening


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


HOLDERS = {
    "default_factory": ("@dataclass\nclass D: at: float = field(default_factory=NOW)", "D().at"),
    "field": (
        "@dataclass\nclass D: at: float = field(default_factory=NOW)",
        "fields(D)[0].default_factory()",
    ),
    "frozen slot": ("@dataclass(frozen=True, slots=True)\nclass D: now: object\nd = D(NOW)", "d.now()"),
    "closure": ("f = (lambda now: lambda: now())(NOW)", "f()"),
    "default": ("def f(now=NOW): return now()", "f()"),
    "attribute": ("class C:\n  def __init__(self): self.now = NOW\nc = C()", "c.now()"),
    "warm class": ("class C: now = NOW\ndef f(): return C.now()\nfor _ in range(99): f()", "f()"),
    "static method": ("class C: now = staticmethod(NOW)", "C().now()"),
    "partial": ("f = functools.partial(NOW)", "f()"),
    "partial's argument": ("f = functools.partial(lambda now: now(), NOW)", "f()"),
    "partial's keyword": ("f = functools.partial(lambda now: now(), now=NOW)", "f()"),
    "containers": ("held = {'a': [((NOW,),)]}", "held['a'][0][0][0]()"),
    "named tuple": ("held = collections.namedtuple('N', 'now')(NOW)", "held.now()"),
    "defaultdict": ("held = collections.defaultdict(NOW)", "held[0]"),
}


@pytest.mark.parametrize(
    ("function", "expected"),
    [("time.monotonic", "1.5"), ("datetime.datetime.utcnow", "1970-01-01 00:00:05.500000")],
)
@pytest.mark.parametrize("holder", HOLDERS)
def test_a_function_follows_the_clock_wherever_it_was_kept(holder: str, function: str, expected: str) -> None:
    keep, read = HOLDERS[holder]
    early = "import collections, functools\nfrom dataclasses import *\n" + keep.replace("NOW", function)
    assert observe(opening(5000), hit(5500), early=early, each=f"seen.append(str({read}))") == [expected]


def test_every_way_to_read_the_date_gives_the_requests_time(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TZ", "EAST-2")
    readings = {
        "time.gmtime()[:6]": [1970, 1, 2, 23, 0, 1],
        "time.localtime(None)[:6]": [1970, 1, 3, 1, 0, 1],
        "time.gmtime(0)[:6]": [1970, 1, 1, 0, 0, 0],
        "time.ctime()": "Sat Jan  3 01:00:01 1970",
        "time.asctime()": "Sat Jan  3 01:00:01 1970",
        "time.strftime('%d %H')": "03 01",
        "time.strftime('%d %H', time.gmtime(0))": "01 00",
        "time.clock_gettime(time.CLOCK_REALTIME)": 169_201.5,
        "time.clock_gettime_ns(time.CLOCK_REALTIME)": 169_201_500_000_000,
        "str(datetime.date.today())": "1970-01-03",
        "str(datetime.datetime.today())": "1970-01-03 01:00:01.500000",
        "str(datetime.datetime.now(tz=datetime.UTC))": "1970-01-02 23:00:01.500000+00:00",
        "str(Early.now())": "1970-01-03 01:00:01.500000",
        "type(datetime.datetime.now()) is type(datetime.datetime.min)": True,
    }
    each = f"seen.extend([{', '.join(readings)}])"
    seen = observe(
        opening(),
        hit(169_201_500),
        early="class Early(datetime.datetime): ...",
        each=each,
        options="fake='date'",
    )
    assert dict(zip(readings, seen, strict=True)) == readings


@pytest.mark.parametrize("options", ["", "fake='clocks'", "profile={'backend': 'redis', 'cooldown_ms': 9}"])
def test_every_monotonic_clock_follows(options: str) -> None:
    each = """seen.extend([time.monotonic(), time.perf_counter(), time.monotonic_ns() / 1e9,
        time.clock_gettime(time.CLOCK_MONOTONIC), time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW) / 1e9,
        asyncio.get_running_loop().time(), asyncio.new_event_loop().time()])"""
    assert observe(opening(), hit(500), each=each, kind="async def", options=options) == [1.5] * 7


def test_processor_time_stays_real() -> None:
    each = "seen.append(time.clock_gettime(time.CLOCK_PROCESS_CPUTIME_ID))"
    assert observe(opening(), hit(YEAR_9000), each=each)[0] < 1e6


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
        "await asyncio.wait([asyncio.Future()], timeout=0.002)",
        "await asyncio.to_thread(asyncio.run, asyncio.sleep(0.002))",
        "import multiprocessing as m; ends = m.Pipe(); ends[0].poll(0.002)",
        "import concurrent.futures as f; f.wait([f.Future()], 0.002)",
        "threading.Condition.wait_for(held := threading.Condition(), lambda: not held.acquire(), 0.002)",
    ],
)
def test_the_standard_librarys_time_outs_still_end(wait):
    assert observe(opening(), hit(7), each=f"{wait}; note()", kind="async def") == [7]


@pytest.mark.parametrize("options", ["fake='date'", "fake='clocks'", "profile={'backend': 'redis'}"])
def test_timers_can_stay_real(options):
    each = "timer = threading.Timer(0.002, note); timer.start(); timer.join()"
    assert observe(opening(), hit(7), each=each, options=options) == [7]


def test_under_real_clock_nothing_is_faked():
    before = time.time_ns() // 10**6
    assert observe(opening(), hit(), each="note()", options="profile={'real_clock': True}")[0] >= before
