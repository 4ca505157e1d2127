import itertools

import pytest

from ratetwin_adapter._causes import describe
from support import hit, opening, talk


def chain(*errors: BaseException) -> BaseException:
    for error, cause in itertools.pairwise(errors):
        error.__cause__ = cause
    return errors[0]


@pytest.mark.parametrize(
    ("origin", "causes"),
    [("", ": KeyError: 'a'"), ("from TimeoutError()", ": TimeoutError"), ("from None", "")],
)
def test_a_reply_has_the_causes_that_a_traceback_would_show(origin: str, causes: str) -> None:
    source = f"""
    class T(Base):
        def hit(self, call):
            try: self.counts[call.key]
            except KeyError: raise NotApplied("db error") {origin}
    serve(T)
    """
    reply = talk(source, opening(), hit()).replies[1]
    assert reply == {"error": f"NotApplied: db error{causes}", "applied": False}


def test_a_group_lists_its_members_with_their_causes() -> None:
    group = BaseExceptionGroup("all", [chain(OSError("a"), OSError("b")), OSError("c")])
    assert describe(group) == "ExceptionGroup: all (2 sub-exceptions): OSError: a: OSError: b: OSError: c"


def test_a_cycle_is_told_once() -> None:
    first = OSError("a")
    assert describe(chain(first, OSError("b"), first)) == "OSError: a: OSError: b"


def test_a_long_message_leaves_room_for_its_cause_and_a_long_chain_is_cut() -> None:
    text = describe(chain(OSError("x" * 10**6), *(OSError(f"{n} " * 1000) for n in range(5000))))
    assert "x…: OSError: 0 0" in text
    assert len(text) <= 2000


def test_an_exception_with_no_cause_is_whole() -> None:
    assert describe(OSError("x" * 5000)) == "OSError: " + "x" * 5000


def test_an_exception_that_cannot_be_printed_is_named() -> None:
    class Broken(Exception):
        def __str__(self) -> str:
            raise ValueError

    assert describe(chain(Broken(), OSError("a"))) == "Broken: OSError: a"
