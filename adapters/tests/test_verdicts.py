"""Small stores behind both helpers, and the verdict that the harness gives each."""

import json
import sys
from pathlib import Path
from textwrap import dedent
from typing import Any

import pytest

from ratetwin_adapter import CheckFailed, check

NODE_HELPER = (Path(__file__).parents[1] / "node/src/index.js").as_uri()

pytestmark = pytest.mark.usefixtures("binary")


@pytest.fixture(autouse=True)
def _save_failures_elsewhere(binary: str, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("RATETWIN_BIN", str(Path(binary).resolve()))
    monkeypatch.chdir(tmp_path)


def python(source: str) -> list[str]:
    imports = "import asyncio, dataclasses, pathlib, threading, time\nfrom ratetwin_adapter import *\n"
    return [sys.executable, "-c", imports + dedent(source)]


def node(source: str) -> list[str]:
    imports = f'import {{ serve }} from "{NODE_HELPER}"; import {{ scheduler }} from "node:timers/promises";'
    return ["node", "--input-type=module", "--eval", imports + source]


def failure_of(adapter: list[str], **options: Any) -> Any:
    with pytest.raises(CheckFailed) as caught:
        check(adapter, seed=1, **options)
    assert caught.value.verdict == "fail", caught.value
    assert caught.value.report
    return caught.value.report["subjects"][0]["failures"][0]


def passes(adapter: list[str], **options: Any) -> bool:
    return bool(check(adapter, seed=1, cases=150, largest_case=200, **options)["verdict"] == "pass")


def timer_store(timer: str, *, reads_the_clock: bool) -> list[str]:
    """A timer drops each entry as its window ends. Unless a hit reads the clock, nothing else does."""
    if timer in ("setTimeout(drop, ms)", "scheduler.wait(ms).then(drop)"):
        return node(f"""
        const now = () => performance.timeOrigin + performance.now();
        serve({{ name: "t", profile: {{ anchor: "first-hit", window_max_ms: 2 ** 31 - 1 }},
          open: ({{ window_ms }}) => ({{ ms: window_ms, entries: new Map() }}),
          hit({{ ms, entries }}, {{ key }}) {{
            if (!entries.has(key) || ({int(reads_the_clock)} && now() >= entries.get(key).end)) {{
              const entry = {{ count: 0, end: now() + ms }};
              const drop = () => entries.get(key) === entry && entries.delete(key);
              entries.set(key, entry);
              {timer};
            }}
            return {{ count: ++entries.get(key).count, reset_at: entries.get(key).end }};
          }} }})""")
    return python(f"""
    @dataclasses.dataclass
    class Entry:
        count: int = 0
        start: float = dataclasses.field(default_factory=time.monotonic)
    class T:
        def __init__(self, opening): self.seconds, self.entries = opening.window_ms // 1000, {{}}
        async def hit(self, call):
            entry = self.entries.get(call.key)
            if not entry or ({reads_the_clock} and time.monotonic() - entry.start >= self.seconds):
                entry = self.entries[call.key] = Entry()
                def drop(): self.entries.get(call.key) is entry and self.entries.pop(call.key)
                {timer}
            entry.count += 1
            return entry.count
    serve(T, profile={{"anchor": "first-hit", "window_step_ms": 1000}})
    """)


every_timer = pytest.mark.parametrize(
    "timer",
    [
        "setTimeout(drop, ms)",
        "scheduler.wait(ms).then(drop)",
        "threading.Timer(self.seconds, drop).start()",
        "asyncio.get_running_loop().call_later(self.seconds, drop)",
    ],
)


@every_timer
def test_a_store_whose_windows_only_a_timer_ends_fails_when_it_is_late(timer: str) -> None:
    steps = failure_of(timer_store(timer, reads_the_clock=False))["scenario"]["steps"]
    assert [step.get("late_timers", False) for step in steps] == [False, True]


@every_timer
def test_it_passes_once_it_reads_the_clock_too(timer: str) -> None:
    assert passes(timer_store(timer, reads_the_clock=True))


def swept_store(language: str, *, looks_again: bool) -> list[str]:
    """A task yields twice, lists the ended windows, yields again and removes them."""
    if language == "node":
        return node(f"""
        serve({{ name: "t", profile: {{ anchor: "first-hit", window_max_ms: 2 ** 31 - 1 }},
          open({{ window_ms: ms }}) {{
            const entries = new Map(), hasEnded = (key) => entries.get(key)?.end <= Date.now();
            setInterval(async () => {{
              await scheduler.yield(); await scheduler.yield();
              const ended = [...entries.keys()].filter(hasEnded);
              await scheduler.yield();
              for (const key of ended) if (!{int(looks_again)} || hasEnded(key)) entries.delete(key);
            }}, ms);
            return {{ ms, entries, hasEnded }};
          }},
          hit({{ ms, entries, hasEnded }}, {{ key }}) {{
            if (!entries.has(key) || hasEnded(key)) entries.set(key, {{ count: 0, end: Date.now() + ms }});
            return ++entries.get(key).count;
          }} }})""")
    return python(f"""
    class T:
        def __init__(self, opening): self.ms, self.entries = opening.window_ms, {{}}
        async def start(self): self.task = asyncio.create_task(self.sweep())
        async def close(self): self.task.cancel()
        def has_ended(self, key): return self.entries[key][1] <= time.time_ns() // 10**6
        async def sweep(self):
            while True:
                for seconds in (self.ms / 1000, 0, 0): await asyncio.sleep(seconds)
                ended = [key for key in self.entries if self.has_ended(key)]
                await asyncio.sleep(0)
                for key in ended:
                    if not {looks_again} or self.has_ended(key): del self.entries[key]
        async def hit(self, call):
            if call.key not in self.entries or self.has_ended(call.key):
                self.entries[call.key] = [0, call.now + self.ms]
            self.entries[call.key][0] += 1
            return self.entries[call.key][0]
    serve(T, profile={{"anchor": "first-hit"}})
    """)


@pytest.mark.parametrize("language", ["python", "node"])
def test_a_sweep_that_races_with_a_hit_is_caught_and_one_that_looks_again_passes(language: str) -> None:
    steps = failure_of(swept_store(language, looks_again=False))["scenario"]["steps"]
    assert any(step.get("task_turns") for step in steps)
    assert passes(swept_store(language, looks_again=True))


def python_counter(*, methods: str = "", before: str = "", options: str = "") -> list[str]:
    return python(f"""
    class T:
        def __init__(self, opening): self.ms, self.counts = opening.window_ms, {{}}
        def entry(self, call): return call.key, call.now // self.ms
        async def hit(self, call):
            {before}
            self.counts[self.entry(call)] = self.counts.get(self.entry(call), 0) + 1
            return self.counts[self.entry(call)]
        {methods}
    serve(T, {options})
    """)


def node_counter(*, methods: str = "", before: str = "") -> list[str]:
    return node(f"""
    let ms, counts;
    const entry = (call) => Math.floor(call.now / ms) + ":" + call.key;
    const add = (call, n) => counts.set(entry(call), (counts.get(entry(call)) ?? 0) + n).get(entry(call));
    serve({{ name: "t", open({{ window_ms }}) {{ ms = window_ms; counts = new Map() }},
      hit(_, call) {{ {before}; return add(call, 1) }}, {methods} }})""")


def refunder(language: str, *, races: bool) -> list[str]:
    """If it gives way between its test and its write, two refunds take a count below 0."""
    if language == "node":
        pause = "await null" if races else ""
        refund = f"async refund(_, call) {{ if (counts.get(entry(call)) > 0) {{ {pause}; add(call, -1) }} }}"
        return node_counter(methods=f'can: ["burst"], {refund}')
    pause = "await asyncio.sleep(0)" if races else "pass"
    refund = f"""async def refund(self, call):
            if self.counts.get(self.entry(call), 0) > 0: {pause}; self.counts[self.entry(call)] -= 1"""
    return python_counter(methods=refund, options="can=['burst']")


@pytest.mark.parametrize("language", ["node", "python"])
def test_refunds_that_race_are_caught_and_those_that_do_not_pass(language: str) -> None:
    steps = failure_of(refunder(language, races=True))["scenario"]["steps"]
    assert [step["op"] for step in steps].count("refund") == 2
    assert any(step.get("overlap") for step in steps)
    assert passes(refunder(language, races=False))


@pytest.mark.parametrize(
    "adapter",
    [
        node_counter(before='throw new Error("db error", { cause: new Error("disk full") })'),
        python_counter(before='raise OSError("db error") from OSError("disk full")'),
    ],
    ids=["node", "python"],
)
def test_the_report_shows_an_errors_cause(adapter: list[str]) -> None:
    with pytest.raises(CheckFailed, match=r"db error: \w+: disk full"):
        check(adapter, seed=1)


@pytest.mark.parametrize(
    "adapter",
    [
        node_counter(
            methods="""async cleanup() {
              await scheduler.wait(2500); (await import("node:fs")).writeFileSync("cleaned", "") }"""
        ),
        python_counter(options="cleanup=lambda: [time.sleep(2.5), pathlib.Path('cleaned').touch()]"),
    ],
    ids=["node", "python"],
)
def test_the_harness_waits_for_a_slow_cleanup(adapter: list[str]) -> None:
    assert passes(adapter)
    assert Path("cleaned").exists()


def test_a_waived_fault_is_passed_over() -> None:
    adapter = python_counter(before="if not call.key: raise NotApplied")
    assert failure_of(adapter, save="known")["scenario"]["steps"][0]["key"] == ""
    assert passes(adapter, waive="known")


@pytest.mark.parametrize(
    "adapter",
    [
        node("""
        const [date, uptime] = [Date.now(), performance.now()];
        let ms, counts;
        serve({ name: "t", fake: "date", open({ window_ms }) { ms = window_ms; counts = new Map() },
          hit(_, { key }) {
            const end = (Math.floor((date + performance.now() - uptime) / ms) + 1) * ms;
            const count = (counts.get(end + ":" + key) ?? 0) + 1;
            counts.set(end + ":" + key, count);
            return { count, reset_at: end };
          } })"""),
        python("""
        offset = time.time() - time.monotonic()
        class T:
            def __init__(self, opening): self.ms, self.counts = opening.window_ms, {}
            def hit(self, call):
                end = (int((offset + time.monotonic()) * 1000) // self.ms + 1) * self.ms
                self.counts[end, call.key] = self.counts.get((end, call.key), 0) + 1
                return {"count": self.counts[end, call.key], "reset_at": end}
        serve(T)
        """),
    ],
    ids=["node", "python"],
)
def test_a_store_that_read_the_real_clock_at_import_is_told_so(adapter: list[str]) -> None:
    hint = failure_of(adapter)["hint"]
    assert "clock has escaped" in hint
    assert "not at import" in hint


def on_redis(store: str, **profile: object) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name("redis_stores.py")), store, json.dumps(profile)]


def passes_on_redis(store: str, **profile: object) -> bool:
    return bool(check(on_redis(store, **profile), seed=1, cases=40, largest_case=30)["verdict"] == "pass")


def test_refunds_that_race_on_redis_are_caught() -> None:
    steps = failure_of(on_redis("RefundsInTwoSteps"))["scenario"]["steps"]
    assert [step["op"] for step in steps].count("refund") == 2
    assert passes_on_redis("RefundsInOneStep")


def test_a_reply_that_comes_after_the_time_out_is_caught() -> None:
    failure = failure_of(on_redis("KeepsItsSocket", reply_timeout_ms=200))
    assert "slow_" in json.dumps(failure["scenario"])
    assert passes_on_redis("HangsUpAfterATimeOut", reply_timeout_ms=200)


def test_a_breaker_is_hinted() -> None:
    failure = failure_of(on_redis("BreakerByDate"))
    assert failure["rule"] == "no unprovoked error"
    assert "cooldown_ms" in failure["hint"]


def test_a_breaker_passes_only_if_it_closes_within_its_cooldown() -> None:
    assert passes_on_redis("Breaker", cooldown_ms=1000)
    assert failure_of(on_redis("Breaker", cooldown_ms=300))["rule"] == "no unprovoked error"


def test_an_entry_that_is_no_counter_is_hinted_and_passes_once_declared() -> None:
    failure = failure_of(on_redis("KeepsATotal"))
    assert failure["rule"] == "expiry"
    assert "other_prefixes" in failure["hint"]
    assert passes_on_redis("KeepsATotal", other_prefixes=["stats"])


def bucket(language: str, *, cap: str = "size", wait: str = "(1 - tokens) / rate") -> list[str]:
    """A token bucket, which is correct with the default expressions."""
    if language == "node":
        return node(f"""
        serve({{ name: "t", can: ["bucket_size"], profile: {{ algorithm: "token-bucket" }},
          open: (it) => [it.limit / it.window_ms, it.bucket_size, new Map()],
          hit([rate, size, keys], {{ key, now }}) {{
            const [had, at] = keys.get(key) ?? [size, now];
            const tokens = Math.min({cap}, had + (now - at) * rate);
            if (tokens < 1) return {{ allowed: false, retry_after_ms: {wait} }};
            keys.set(key, [tokens - 1, now]);
            return {{ allowed: true }};
          }} }})""")
    return python(f"""
    class T:
        def __init__(self, it): self.state = it.limit / it.window_ms, it.bucket_size, {{}}
        def hit(self, call):
            rate, size, keys = self.state
            had, at = keys.get(call.key, (size, call.now))
            tokens = min({cap}, had + (call.now - at) * rate)
            if tokens < 1: return {{"allowed": False, "retry_after_ms": {wait}}}
            keys[call.key] = tokens - 1, call.now
            return True
    serve(T, can=["bucket_size"], profile={{"algorithm": "token-bucket"}})
    """)


@pytest.mark.parametrize("language", ["node", "python"])
def test_a_bucket_that_overfills_is_caught_and_a_correct_one_passes(language: str) -> None:
    assert passes(bucket(language))
    assert failure_of(bucket(language, cap="size + 1"), ignore=["honest wait"])["rule"] == "no over-admission"


@pytest.mark.parametrize("language", ["node", "python"])
def test_a_wait_that_is_too_short_is_caught(language: str) -> None:
    assert failure_of(bucket(language, wait="0"))["rule"] == "honest wait"


def test_a_profile_overrides_the_adapters_own() -> None:
    report = check(bucket("python"), seed=1, cases=20, profile={"algorithm": "any"})
    assert report["subjects"][0]["profile"]["algorithm"] == "any"
