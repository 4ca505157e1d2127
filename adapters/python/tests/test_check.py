from pathlib import Path

import pytest

from ratetwin_adapter import CheckFailed, check
from support import command

BARE = Path(__file__).parents[2] / "examples/bare.py"


@pytest.mark.usefixtures("binary")
def test_a_right_store_passes_and_the_report_comes_back():
    report = check(BARE, seed=7, cases=30, ignore=["bounded memory"], timeout="30s")
    assert (report["verdict"], report["seed"], report["subjects"][0]["name"]) == ("pass", 7, "bare-python")


@pytest.mark.usefixtures("binary")
def test_a_wrong_store_fails_with_the_harnesss_report(tmp_path):
    with pytest.raises(CheckFailed) as caught:
        check(command("class T(Base):\n  def hit(self, _): return 1\nserve(T)"), seed=1, save=tmp_path)
    failure = caught.value.report["subjects"][0]["failures"][0]
    assert (caught.value.verdict, failure["calls"]) == ("fail", 2)
    assert failure["rule"] in str(caught.value)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.usefixtures("binary")
def test_a_mistake_in_the_adapter_is_inconclusive_and_is_named():
    with pytest.raises(CheckFailed, match="hit returned 'total'") as caught:
        check(command("class T(Base):\n  def hit(self, _): return {'total': 1}\nserve(T)"))
    assert caught.value.verdict == "inconclusive"


def test_a_missing_binary_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("RATETWIN_BIN", str(tmp_path / "absent"))
    with pytest.raises(OSError, match=r"cannot run .*absent.*RATETWIN_BIN"):
        check(BARE)
