import json
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1]

USER_CODE = """
from ratetwin_adapter import check, serve
serve(type("Installed", (), {"hit": print}))
"""


def python(*args, **options):
    return subprocess.run([sys.executable, *args], check=True, stdout=subprocess.PIPE, **options).stdout


@pytest.mark.parametrize("packed", [None, "sdist", "wheel"])
def test_it_installs_with_its_types(packed, tmp_path):
    source, site = PACKAGE, tmp_path / "site"
    if packed:
        python("-m", "build", "--no-isolation", f"--{packed}", "--outdir", tmp_path, PACKAGE)
        (source,) = tmp_path.iterdir()
    python("-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", site, source)
    # Without `site`, only the copy in the working directory can be found.
    reply = python("-S", "-c", USER_CODE, cwd=site, input=b'{"op":"hello","protocol":1}\n')
    assert json.loads(reply)["name"] == "Installed"
    assert (site / "ratetwin_adapter/py.typed").exists()
