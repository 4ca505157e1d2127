"""asyncio's timers, late timers, and calls that wait for a timer."""

import pytest

from support import YEAR_9000, burst, hit, observe, opening, talk

EARLY = """
tasks = []
async def after(delay, then): await asyncio.sleep(delay); then()
async def every(delay):
    while True: await after(delay, note)
def spawn(coroutine): tasks.append(asyncio.ensure_future(coroutine))
def loop(): return asyncio.get_running_loop()
class Early(threading.Timer): ...
"""

# Each runs `then` after `delay` seconds.
TIMERS = {
    "Timer": "threading.Timer({delay}, {then}).start()",
    "subclass": "Early({delay}, {then}).start()",
    "call_later": "loop().call_later({delay}, {then})",
    "call_at": "loop().call_at(loop().time() + {delay}, {then})",
    "task": "spawn(after({delay}, {then}))",
}

LISTEN = "self.server = await asyncio.start_server(print, '127.0.0.1')"


def on_loop(*requests: object, setup: str = "pass", each: str = "pass", options: str = "") -> object:
    return observe(*requests, early=EARLY, setup=setup, each=each, options=options, kind="async def")


@pytest.mark.parametrize("timer", TIMERS)
def test_a_timer_that_a_call_sets_runs_at_its_own_time(timer: str) -> None:
    each = TIMERS[timer].format(delay=100, then="note")
    assert on_loop(opening(), hit(5), hit(100_004), hit(200_004), each=each) == [100_005, 200_004]


def test_a_cancelled_asyncio_timer_does_not_run() -> None:
    setup = "loop().call_later(1, note).cancel(); loop().call_later(2, note)"
    assert on_loop(opening(), hit(5000), setup=setup) == [2000]


def test_a_timer_that_releases_a_semaphore_follows_the_scenario() -> None:
    setup = "self.slots = asyncio.Semaphore(0)"
    each = "loop().call_later(60, self.slots.release); seen.append(self.slots.locked())"
    assert on_loop(opening(), hit(), hit(59_999), hit(60_000), setup=setup, each=each) == [True, True, False]


def test_over_centuries_a_task_that_sleeps_runs_its_first_repeats_and_its_last() -> None:
    seen = on_loop(opening(), hit(YEAR_9000 + 5), setup="spawn(every(1000))")
    assert seen == [*range(10**6, 10**8 + 1, 10**6), YEAR_9000]


def test_an_earlier_stores_task_leaves_the_scenario_but_lives_on() -> None:
    setup = "tasks or spawn(after(0.002, note))"
    assert on_loop(opening(), opening(), hit(99), setup=setup, each="await tasks[0]") in ([0], [99])


@pytest.mark.parametrize("timer", TIMERS)
@pytest.mark.parametrize("in_burst", [False, True])
def test_late_timers_run_after_the_call_and_before_the_next(timer: str, in_burst: bool) -> None:
    late = hit(7000, late_timers=True)
    setup = TIMERS[timer].format(delay=5, then="note")
    requests = [opening(), burst(late) if in_burst else late, hit(8000)]
    assert on_loop(*requests, setup=setup, each="seen.append('hit')") == ["hit", 7000, "hit"]


def test_late_timers_run_after_a_call_that_is_not_async() -> None:
    setup = "threading.Timer(5, note).start()"
    seen = observe(opening(), hit(7000, late_timers=True), setup=setup, each="seen.append('hit')")
    assert seen == ["hit", 7000]


@pytest.mark.parametrize("wait", ["self.timer.join()", "self.done.wait()", "self.done.wait(50)"])
def test_a_thread_may_wait_for_a_late_timer(wait: str) -> None:
    setup = (
        "self.done = threading.Event(); self.timer = threading.Timer(5, self.done.set); self.timer.start()"
    )
    each = f"{wait}; seen.append(self.done.is_set())"
    assert observe(opening(), hit(7000, late_timers=True), setup=setup, each=each) == [True]


@pytest.mark.parametrize("call", [hit(7), burst(hit(7))])
def test_a_thread_that_waits_for_a_timer_of_its_own_is_explained(call: object) -> None:
    source = """
    import sys
    hinted = threading.Event()
    class Log:
        def write(self, text): os.write(2, text.encode()); hinted.set()
        def flush(self): pass
    sys.stderr = Log()
    class T(Base):
        def hit(self, call): threading.Timer(0.002, hinted.set).start(); return hinted.wait()
    serve(T)
    """
    assert 'fake="clocks"' in talk(source, opening(), call).log


@pytest.mark.parametrize("timer", ["Timer", "task"])
@pytest.mark.parametrize("before", ["pass", LISTEN])
def test_a_task_may_wait_for_a_late_timer(timer: str, before: str) -> None:
    then = "lambda on=loop(): on.call_soon_threadsafe(self.done.set)"
    setup = "self.done = asyncio.Event(); " + TIMERS[timer].format(delay=500, then=then)
    each = f"{before}; await self.done.wait(); note()"
    assert on_loop(opening(), hit(700_000, late_timers=True), setup=setup, each=each) == [700_000]


@pytest.mark.parametrize("before", ["pass", LISTEN])
def test_a_task_may_wait_for_a_timer_that_is_not_due(before: str) -> None:
    each = f"{before}; await tasks[0]; await asyncio.gather(after(0.002, note))"
    assert on_loop(opening(), hit(7), setup="spawn(after(0.01, note))", each=each) == [7, 7]


@pytest.mark.parametrize("wait", ["asyncio.sleep(0.005)", "asyncio.gather(asyncio.sleep(0.005))"])
def test_a_call_that_sleeps_does_not_end_a_window_early(wait: str) -> None:
    setup = "threading.Timer(0.002, note).start()"
    assert on_loop(opening(), hit(1), hit(9), setup=setup, each=f"await {wait}") == [2]


@pytest.mark.parametrize(
    ("kind", "wait"), [("def", "time.sleep(0.6)"), ("async def", "await asyncio.to_thread(time.sleep, 0.6)")]
)
def test_a_slow_call_does_not_end_a_window_early(kind: str, wait: str) -> None:
    setup = "threading.Timer(0.002, note).start()"
    assert observe(opening(), hit(1), hit(9), setup=setup, each=f"call.now > 1 or {wait}", kind=kind) == [2]


@pytest.mark.parametrize("options", ["", "fake='clocks'", "profile={'backend': 'redis'}"])
def test_a_time_out_on_a_socket_still_ends(options: str) -> None:
    early = """
import socket
async def read():
    ends = socket.socketpair()
    ends[0].setblocking(False)
    try:
        async with asyncio.timeout(0.002): await asyncio.get_running_loop().sock_recv(ends[0], 1)
    except TimeoutError: note()
"""
    seen = observe(
        opening(), hit(YEAR_9000), early=early, each="await read()", kind="async def", options=options
    )
    assert seen == [YEAR_9000]
