import subprocess
import sys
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


@pytest.mark.usefixtures("binary")
@pytest.mark.parametrize("home", ["tests", "."])
def test_a_script_is_found_in_the_working_directory_or_else_beside_the_test(
    home: str, tmp_path: Path
) -> None:
    (tmp_path / "tests").mkdir()
    for folder in {"tests", home}:
        source = f"class T(Base):\n  def hit(self, _): return 1\nserve(T, name='in {folder}')"
        # pytest has a script of this name too.
        (tmp_path / folder / "main.py").write_text(command(source)[-1])
    (tmp_path / "tests/test_it.py").write_text(
        "from ratetwin_adapter import check\ndef test(): check('main.py', seed=1, save='kept')"
    )
    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert "verdict is fail" in run.stdout
    assert f"in {home} " in run.stdout
    assert list(tmp_path.rglob("kept")) == [tmp_path / home / "kept"]


@pytest.mark.usefixtures("binary")
def test_a_pass_repeats_the_warning_about_a_misspelt_field(tmp_path: Path) -> None:
    source = """
    class T(Base):
        def hit(self, call):
            entry = call.key, call.now // self.opening.window_ms
            self.counts[entry] = self.counts.get(entry, 0) + 1
            return self.counts[entry]
    serve(T, profile={"boundry": "old"})
    """
    with pytest.warns(UserWarning, match="boundry.*boundary"):
        check(command(source), seed=1, cases=30, save=tmp_path)


@pytest.mark.usefixtures("binary")
def test_verbose_prints_a_pass(capsys: pytest.CaptureFixture[str]) -> None:
    check(BARE, seed=1, cases=30, verbose=True)
    assert "bare-python" in capsys.readouterr().out


def test_options_reach_the_binary_and_paths_are_beside_the_script(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setenv("RATETWIN_BIN", "echo")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CheckFailed) as caught:
        check("support.py", largest_case=9, waive="known.json", verbose=True, args=["--jobs=2"])
    known = Path(__file__).with_name("known.json")
    assert f"check --largest-case=9 --waive={known} --verbose --jobs=2 --json" in str(caught.value)


def test_a_profile_reaches_the_binary_as_json(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("RATETWIN_BIN", "echo")
    with pytest.raises(CheckFailed, match=r'check --profile=\{"algorithm": "any"\} --json'):
        check(BARE, profile={"algorithm": "any"})
