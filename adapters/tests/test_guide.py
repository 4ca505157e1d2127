"""Follows docs/other-languages.md as a reader would, block by block."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
GUIDE = (REPOSITORY / "docs/other-languages.md").read_text()


def blocks(heading):
    section = GUIDE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```(\w+)\n(.*?)^```$", section, re.DOTALL | re.MULTILINE)


def apply_diff(diff, folder):
    header, _, hunks = diff.partition("\n")
    file = folder / header.removeprefix("--- ")
    for hunk in hunks.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        assert file.read_text().count(old) == 1
        file.write_text(file.read_text().replace(old, new))


def assert_shows(output, excerpt):
    """Every line of the excerpt is in the output, in order. `...` stands for anything."""
    pattern = ".*".join(re.escape(piece.strip()) for piece in re.split(r"\.\.\.|\n", excerpt))
    assert re.search(pattern, output, re.DOTALL), output


@pytest.mark.parametrize("heading", ["Node", "Python", "Any other language"])
def test_the_section_works_as_written(heading, binary, tmp_path):
    tools, folder = tmp_path / "bin", tmp_path / "project"
    tools.mkdir()
    folder.mkdir()
    (tools / "ratetwin").symlink_to(Path(binary).resolve())
    (folder / "package.json").write_text("{}")
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "RATETWIN": str(REPOSITORY),
        "RATETWIN_BIN": "",
        # Installs go to a folder of their own, and need no registry. To pip, 0 turns isolation off.
        "PIP_TARGET": str(tmp_path / "site"),
        "PYTHONPATH": str(tmp_path / "site"),
        "PIP_NO_BUILD_ISOLATION": "0",
        "PIP_NO_INDEX": "1",
        "npm_config_offline": "true",
    }

    def run(script, status):
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    assert blocks(heading)
    for language, text in blocks(heading):
        first_line, _, rest = text.partition("\n")
        if language == "sh":
            run(text, status=0)
        elif language == "console":
            assert_shows(run(first_line.removeprefix("$ "), status=1), rest)
        elif language == "diff":
            apply_diff(text, folder)
        elif named := re.fullmatch(r"(?://|#) (\S+)", first_line):
            (folder / named[1]).write_text(text)
        else:
            assert text == (REPOSITORY / "adapters/examples/bare.py").read_text()
