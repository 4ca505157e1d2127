"""Check a Python rate limiter with ratetwin: `serve` makes the adapter, and `check` runs it from a test."""

from ._check import CheckFailed, check
from ._serve import serve
from ._types import Answer, Call, Decision, NotApplied, Opening, Profile

__all__ = ["Answer", "Call", "CheckFailed", "Decision", "NotApplied", "Opening", "Profile", "check", "serve"]
