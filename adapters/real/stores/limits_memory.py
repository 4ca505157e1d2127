"""The memory storage of limits. `--with burst` adds threads, under which it is known to lose hits."""

import argparse

from limits.storage import MemoryStorage
from limits_common import FixedWindow

from ratetwin_adapter import Opening, serve


class Memory(FixedWindow):
    def __init__(self, opening: Opening) -> None:
        super().__init__(opening, MemoryStorage())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--with", dest="extra", choices=["burst"])

serve(
    Memory,
    name="limits, memory",
    can=["cost", "burst"] if parser.parse_args().extra else ["cost"],
    profile={"anchor": "first-hit", "window_step_ms": 1000},
)
