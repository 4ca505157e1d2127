import pytest

from support import HELLO, burst, hit, opening, talk, terminate

either_kind = pytest.mark.parametrize("kind", ["def", "async def"])


def adapter(*, hook: str = "pass", kind: str = "def", hit: str = "pass", close: str = "pass") -> str:
    return f"""
    import signal
    class T(Base):
        {kind} hit(self, call): {hit}; return 1
        def close(self): {close}
    {kind} cleanup(): {hook}; print("cleaned")
    serve(T, cleanup=cleanup)
    """


def test_hello_says_that_it_cleans_up() -> None:
    assert talk(adapter(), HELLO).replies[0]["cleans_up"] is True


@either_kind
def test_it_runs_once_after_the_last_store_is_closed(kind: str) -> None:
    run = talk(adapter(kind=kind, close="print('closed')"), opening(), opening())
    assert (run.log.split(), run.status) == (["closed", "closed", "cleaned"], 0)


def test_it_runs_on_the_real_clock() -> None:
    hook = """timer = threading.Timer(0.002, print, [datetime.date.today().year > 2000]
        ); timer.start(); timer.join(); await asyncio.gather(asyncio.sleep(0.002))"""
    assert talk(adapter(hook=hook, kind="async def"), opening()).log.split() == ["True", "cleaned"]


def test_it_runs_though_a_store_fails_to_close() -> None:
    run = talk(adapter(close="raise OSError('stuck')"), opening())
    assert (run.log.split()[0], run.status) == ("cleaned", 1)
    assert "OSError: stuck" in run.log


def test_its_failure_is_shown() -> None:
    run = talk(adapter(hook="open('/')"), HELLO)
    assert run.status == 1
    assert "IsADirectoryError" in run.log


@pytest.mark.parametrize("call", [hit(), burst(hit())])
@pytest.mark.parametrize(
    ("kind", "wait"),
    [("def", "pass"), ("def", "threading.Event().wait()"), ("async def", "await asyncio.Future()")],
)
def test_it_runs_on_sigterm_even_in_a_call_that_hangs(kind: str, wait: str, call: object) -> None:
    run = terminate(adapter(kind=kind, hit=f"os.write(2, b'hit\\n'); {wait}"), opening(), call)
    assert (run.log.splitlines().count("cleaned"), run.status) == (1, 143)


def test_sigterm_does_not_cut_it_short() -> None:
    assert talk(adapter(hook="signal.raise_signal(signal.SIGTERM)"), HELLO).log == "cleaned\n"


def test_it_outlasts_the_call_that_sigterm_interrupted() -> None:
    source = adapter(kind="async def", hit="signal.raise_signal(15)", hook="await asyncio.sleep(0.002)")
    assert "cleaned" in talk(source, opening(), burst(hit())).log.splitlines()
