"""A short survey: each real store passes, and each finding still holds and is in the manual."""

import json

import pytest

from catalog import HERE, STORES

FINDINGS = [finding for store in STORES for finding in store.findings]
REPEATABLE = [finding for finding in FINDINGS if not finding.races]
RACES = [finding for finding in FINDINGS if finding.races]
PAGE = (HERE.parents[1] / "docs/real-stores.md").read_text()

pytestmark = pytest.mark.usefixtures("binary")


def name(finding):
    return finding.name


def rules_broken(report):
    return [failure["rule"] for failure in report["failures"]]


@pytest.mark.parametrize("store", STORES, ids=lambda store: store.script.stem)
def test_the_store_passes_with_its_known_faults_left_out(store):
    report = store.check("--seed=1", "--cases=150")
    assert (report["verdict"], report["cases"]) == ("pass", 150), json.dumps(report, indent=2)
    assert f"| {report['name']} | {store.version()} |" in PAGE


@pytest.mark.parametrize("finding", REPEATABLE, ids=name)
def test_the_saved_scenario_fails(finding):
    assert rules_broken(finding.replay()) == [finding.rule]


@pytest.mark.parametrize("finding", REPEATABLE, ids=name)
def test_a_direct_call_shows_the_fault(finding):
    confirmation = finding.confirm()
    assert confirmation.returncode == 0, confirmation.stdout + confirmation.stderr


@pytest.mark.parametrize("finding", RACES, ids=name)
def test_the_race_is_found_again(finding):
    assert rules_broken(finding.search("--seed=1")) == [finding.rule]


def test_the_manual_shows_every_saved_scenario():
    for finding in FINDINGS:
        assert finding.text in PAGE
        assert finding.file.read_text() in PAGE
