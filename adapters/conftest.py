import os
import shutil

import pytest


@pytest.fixture
def binary():
    """The harness. Without it a test is skipped, except in CI."""
    found = shutil.which(os.environ.get("RATETWIN_BIN") or "ratetwin")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no ratetwin binary: set RATETWIN_BIN")
    return found
