"""A short survey: each real store passes, and each finding still holds and is in the manual."""

import json

import pytest

from catalog import HERE, STORES, Finding, Json, Store, command_for, ratetwin

FINDINGS = [finding for store in STORES for finding in store.findings]
REPEATABLE = [finding for finding in FINDINGS if not finding.races]
RACES = [finding for finding in FINDINGS if finding.races]
OTHER_NAMES = {"gcra": "token-bucket", "leaky-bucket": "token-bucket"}
PAGE = (HERE.parents[1] / "docs/real-stores.md").read_text()

pytestmark = pytest.mark.usefixtures("binary")


def each(items: list[Store] | list[Finding]) -> list[object]:
    return [
        pytest.param(
            it,
            id=it.label if isinstance(it, Store) else it.name,
            marks=[pytest.mark.nightly] * it.nightly,
        )
        for it in items
    ]


def rules_broken(report: Json) -> list[str]:
    return [failure["rule"] for failure in report["failures"]]


@pytest.mark.parametrize("store", each(STORES))
def test_the_store_passes_with_its_known_faults_left_out(store: Store) -> None:
    report = store.check("--seed=1", f"--cases={store.cases}")
    assert (report["verdict"], report["cases"]) == ("pass", store.cases), json.dumps(report, indent=2)
    assert f"| {report['name']} | {store.version()} |" in PAGE


@pytest.mark.parametrize("finding", each(REPEATABLE))
def test_the_saved_scenario_fails(finding: Finding) -> None:
    assert rules_broken(finding.replay()) == [finding.rule]


@pytest.mark.parametrize("finding", each(REPEATABLE))
def test_a_direct_call_shows_the_fault(finding: Finding) -> None:
    confirmation = finding.confirm()
    assert confirmation.returncode == 0, confirmation.stdout + confirmation.stderr


@pytest.mark.parametrize("finding", each(RACES))
def test_the_race_is_found_again(finding: Finding) -> None:
    assert rules_broken(finding.search("--seed=1")) == [finding.rule]


@pytest.mark.nightly
@pytest.mark.parametrize("store", each([store for store in STORES if not store.ignored]))
def test_identify_names_the_algorithm_that_the_store_declares(store: Store) -> None:
    declared = store.greeting()["profile"].get("algorithm", "fixed-window")
    found = store.identify()
    assert found is not None
    assert OTHER_NAMES.get(declared, declared) in ("any", found.get("algorithm", "fixed-window"))


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("script", "extra", "rule"),
    [
        ("rest_framework_throttle.py", "burst", "no over-admission"),
        ("django_ratelimit_cache.py", "default-cache", "no over-admission"),
        ("limiter-interval.js", "remaining", "honest remaining"),
    ],
)
def test_documented_behaviour_that_is_left_out_breaks_its_rule(script: str, extra: str, rule: str) -> None:
    adapter = [*command_for(HERE / "stores" / script), "--with", extra]
    assert rules_broken(ratetwin(["check", "--seed=1"], [], adapter)) == [rule]
    assert f"`{script} --with {extra}`" in PAGE


def test_the_manual_links_every_saved_scenario() -> None:
    for finding in FINDINGS:
        assert finding.text in PAGE
        assert f"(../corpus/real/{finding.file.name})" in PAGE
