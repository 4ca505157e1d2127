"""The store-beside-twin test as a Hypothesis user would write it. Prints its figures as JSON."""

import json
import statistics
import time
from collections import Counter

from hypothesis import HealthCheck, Phase, given, seed, settings, strategies

LENGTH = 24
Step = tuple[str, int, int]


def moved(now: int, window_ms: int, move: int, nudge: int) -> int:
    """Stays, nudges, lands on or beside the next boundary, or leaps."""
    if move < 2:
        return now + move * nudge
    if move < 5:
        return now - now % window_ms + window_ms + move - 3
    return now + 2 * window_ms + nudge


def campaign(lateness: int, shortest: int, run_seed: int) -> tuple[int, float]:
    """Gives calls and seconds. With `lateness` 1 the boundary instant stays in the old window."""
    calls = 0
    step = strategies.tuples(
        strategies.sampled_from("abcde"), strategies.integers(0, 5), strategies.integers(0, 999)
    )

    @seed(run_seed)
    @settings(
        max_examples=500,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        deadline=None,
        database=None,
    )
    @given(
        strategies.sampled_from([1_000, 10_000, 60_000]),
        strategies.lists(step, min_size=shortest, max_size=LENGTH),
    )
    def agrees(window_ms: int, script: list[Step]) -> None:
        nonlocal calls
        store: Counter[str] = Counter()
        twin: Counter[tuple[int, str]] = Counter()
        now, end = 0, -1
        for key, move, nudge in script:
            now = moved(now, window_ms, move, nudge)
            if now >= end + lateness:
                end, store = now - now % window_ms + window_ms, Counter()
            store[key] += 1
            twin[now // window_ms, key] += 1
            calls += 1
            assert store[key] == twin[now // window_ms, key]

    began, failed = time.perf_counter(), False
    try:
        agrees()
    except AssertionError:
        failed = True
    if failed != (lateness > 0):
        raise SystemExit(f"the wrong verdict with seed {run_seed}")
    return calls, time.perf_counter() - began


if __name__ == "__main__":
    finds = [campaign(1, 0, run_seed) for run_seed in range(1, 4)]
    passes = [campaign(0, LENGTH, run_seed) for run_seed in range(1, 4)]
    figures = {
        "calls_a_second": statistics.median(calls / seconds for calls, seconds in passes),
        "find_ms": statistics.median(1_000 * seconds for _, seconds in finds),
    }
    print(json.dumps(figures))
