import pytest

from ratetwin_adapter import Opening
from support import HELLO, burst, hit, opening, talk

EVERYTHING = """
class All(Base):
    def hit(self, call):
        self.counts[call.key] = self.counts.get(call.key, 0) + call.cost
        return self.counts[call.key]
    def peek(self, call): return self.counts.get(call.key, 0)
    def refund(self, call): self.counts[call.key] -= 1
    def forget(self, call): return self.counts.pop(call.key)
    def reset(self): self.counts.clear()
    def size(self): return len(self.counts)
serve(All, can=["cost"], profile={"anchor": "first-hit", "cost_max": 9})
"""

either_kind = pytest.mark.parametrize("kind", ["def", "async def"])


def answering(body, kind="def"):
    return f"class T(Base):\n    {kind} hit(self, call): {body}\nserve(T)"


def test_methods_declare_abilities():
    assert talk(EVERYTHING, HELLO).replies == [
        {
            "protocol": 1,
            "name": "All",
            "can": ["size", "peek", "refund", "forget", "reset", "cost"],
            "profile": {"anchor": "first-hit", "cost_max": 9},
        }
    ]


@either_kind
def test_each_request_reaches_its_method(kind):
    script = [
        (opening(), {}),
        (hit(cost=3), {"count": 3}),
        (hit(key="b", unknown=True), {"count": 1}),
        (hit(op="refund"), {}),
        (hit(op="peek"), {"count": 2}),
        (hit(op="forget"), {}),
        ({"op": "size"}, {"size": 1}),
        ({"op": "reset"}, {}),
        ({"op": "size"}, {"size": 0}),
    ]
    requests, replies = zip(*script, strict=True)
    assert talk(EVERYTHING.replace("def", kind), *requests).replies == list(replies)


def test_a_limiter_gets_its_policy_in_a_burst_too():
    source = """
    class T(Base):
        def check(self, call):
            return {"allowed": False, "window": "perMin", "limit": call.policy["perMin"], "reset_at": 60000}
    serve(T)
    """
    call = hit(op="check", policy={"perMin": 7})
    refusal = {"allowed": False, "window": "perMin", "limit": 7, "reset_at": 60000}
    hello, *replies = talk(source, HELLO, opening(), call, burst(call)).replies
    assert hello["can"] == ["policy"]
    assert replies == [{}, refusal, {"replies": [refusal]}]


@either_kind
def test_each_client_has_a_store_that_is_started_and_closed(kind):
    source = f"""
    class T(Base):
        {kind} start(self): print("start", self.opening.client)
        {kind} close(self): print("close", self.opening.endpoint)
        def hit(self, call): return self.opening.client
    serve(T)
    """
    run = talk(source, opening(clients=2, endpoint="x"), hit(client=1), opening(endpoint="y"))
    assert run.replies[1] == {"count": 1}
    assert run.log.splitlines() == ["start 0", "start 1", "close x", "close x", "start 0", "close y"]


@pytest.mark.parametrize(
    ("kind", "barrier", "wait"),
    [("def", "threading.Barrier(4)", ""), ("async def", "asyncio.Barrier(4)", "await ")],
)
def test_neighbours_in_a_burst_overlap_and_keep_their_order(kind, barrier, wait):
    source = f"""
    meetings = [{barrier} for _ in range(10)]
    class T(Base):
        {kind} hit(self, call):
            {wait}meetings[call.cost // 4].wait()
            return 1 / 0 if call.cost == 5 else call.cost
    serve(T)
    """
    expected = [{"count": number} for number in range(40)]
    expected[5] = {"error": "ZeroDivisionError: division by zero"}
    replies = talk(source, opening(), burst(*(hit(cost=number) for number in range(40))), burst()).replies
    assert replies[1:] == [{"replies": expected}, {"replies": []}]


def test_burst_brings_overlap() -> None:
    source = answering("return 1").replace("serve(T)", "serve(T, can=['burst'])")
    assert talk(source, HELLO).replies[0]["can"] == ["burst", "overlap"]


@pytest.mark.parametrize("hit_kind", ["def", "async def"])
@either_kind
def test_each_entry_of_a_burst_has_its_own_op_and_its_reply(hit_kind: str, kind: str) -> None:
    source = f"""
    class T(Base):
        {hit_kind} hit(self, call): return True
        {kind} peek(self, call): return 7
        {kind} refund(self, call): return 8
        {kind} forget(self, call): raise NotApplied(call.key)
    serve(T)
    """
    entries = [{"key": "a", "now": 0}, *(hit(op=op) for op in ("hit", "peek", "refund", "forget"))]
    refused = {"error": "NotApplied: a", "applied": False}
    expected = [{"allowed": True}, {"allowed": True}, {"count": 7}, {}, refused]
    assert talk(source, opening(), burst(*entries)).replies[1] == {"replies": expected}


@pytest.mark.parametrize(("hit_kind", "kind"), [("def", "def"), ("def", "async def"), ("async def",) * 2])
def test_entries_of_every_op_overlap(hit_kind: str, kind: str) -> None:
    meet = {"def": "meeting.wait()", "async def": "await asyncio.to_thread(meeting.wait)"}
    source = f"""
    meeting = threading.Barrier(4, timeout=30)
    class T(Base):
        {hit_kind} hit(self, call): {meet[hit_kind]}; return 1
        {kind} peek(self, call): {meet[kind]}; return 2
        refund = forget = peek
    serve(T)
    """
    entries = [hit(op=op) for op in ("hit", "peek", "refund", "forget")]
    assert talk(source, opening(), burst(*entries)).replies[1]["replies"] == [
        {"count": 1},
        {"count": 2},
        {},
        {},
    ]


def test_a_profile_reaches_the_harness_as_it_was_written() -> None:
    profile = {"boundry": "old", "other_prefixes": ["stats"], "cluster": False}
    source = answering("return 1").replace("serve(T)", f"serve(T, profile={profile})")
    assert talk(source, HELLO).replies[0]["profile"] == profile


def declaring(algorithm: str) -> str:
    return answering("return True").replace("serve(T)", f"serve(T, profile={{'algorithm': {algorithm!r}}})")


@pytest.mark.parametrize("algorithm", ["token-bucket", "gcra", "leaky-bucket"])
def test_an_algorithm_that_the_harness_lists_is_declared_as_it_was_written(algorithm: str) -> None:
    hello = {**HELLO, "algorithms": ["fixed-window", "token-bucket"]}
    assert talk(declaring(algorithm), hello).replies[0]["profile"] == {"algorithm": algorithm}


@pytest.mark.parametrize("listed", [{}, {"algorithms": ["fixed-window"]}])
def test_an_algorithm_that_the_harness_does_not_list_is_an_error(listed: dict[str, list[str]]) -> None:
    error = talk(declaring("gcra"), HELLO | listed).replies[0]["error"]
    assert 'does not know the algorithm "gcra", only fixed-window' in error
    assert "error" not in talk(declaring("fixed-window"), HELLO | listed).replies[0]


def test_an_opening_has_a_bucket_size_and_a_block() -> None:
    source = answering("print(self.opening.bucket_size, self.opening.block_ms); return True")
    source = source.replace("serve(T)", "serve(T, can=['bucket_size', 'block'])")
    run = talk(source, HELLO, opening(bucket_size=9, block_ms=70), hit(), opening(), hit())
    assert run.replies[0]["can"] == ["bucket_size", "block"]
    assert run.log.splitlines() == ["9 70", "5 0"]


def test_an_opening_can_be_made_without_them() -> None:
    made = Opening(namespace="n", window_ms=1, limit=5, now=0, client=0, clients=1, endpoint="")
    assert (made.bucket_size, made.block_ms) == (5, 0)


@pytest.mark.parametrize("op", ["hit", "check"])
@pytest.mark.parametrize(
    ("wait", "sent"),
    [
        ("0", {"retry_after_ms": 0}),
        ("datetime.timedelta(seconds=2, microseconds=500)", {"retry_after_ms": 2000.5}),
        ("float('inf')", {"retry_after_ms": None}),
        ("None", {}),
    ],
)
def test_a_refusal_may_give_a_wait(op: str, wait: str, sent: dict[str, float | None]) -> None:
    source = answering(f"return {{'allowed': False, 'retry_after_ms': {wait}}}").replace("hit", op)
    assert talk(source, opening(), hit(op=op)).replies[1] == {"allowed": False, **sent}


def test_threads_expose_a_race_in_a_short_call():
    source = answering("count = self.counts['a'] = self.counts.get('a', 0) + 1; return count")
    replies = talk(source, *[opening(), burst(hit(), hit())] * 200).replies
    assert {"replies": [{"count": 1}, {"count": 1}]} in replies


@either_kind
@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ("return True", {"allowed": True}),
        ("return float('nan')", {"count": None}),
        ("import decimal; return decimal.Decimal('-1.5')", {"count": -1.5}),
        ("return {'count': 2, 'reset_at': datetime.datetime.now()}", {"count": 2, "reset_at": 1001}),
        ("raise NotApplied('long')", {"error": "NotApplied: long", "applied": False}),
        ("raise ValueError(chr(0xD800))", {"error": "ValueError: ?"}),
    ],
)
def test_results_and_exceptions_become_replies(body, reply, kind):
    assert talk(answering(body, kind), opening(), hit(1001)).replies[1] == reply


def test_a_store_that_fails_to_open_gives_an_error_reply():
    source = "class T:\n  def __init__(self, _): raise OSError('down')\n  def hit(self, _): ...\nserve(T)"
    assert talk(source, opening(), hit()).replies == [
        {"error": "OSError: down"},
        {"error": "LookupError: client 0 is not open"},
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return {'count': 1, 'resetAt': 5}", b"hit returned 'resetAt'"),
        ("return {'allow': True}", b"hit returned 'allow'"),
        ("pass", b"hit returned None"),
        ("return {'count': b'1'}", b"returned b'1' where a number belongs"),
        ("return asyncio.sleep(0, 1)", b"declare it with `async def`"),
    ],
)
def test_a_mistake_in_the_adapter_is_a_protocol_error(body, message):
    _, alone, in_burst = talk(answering(body), opening(), hit(), burst(hit())).lines
    for line in (alone, in_burst):
        assert line.startswith(b"ratetwin-adapter: ")
        assert message in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Base", "either `hit` or `check`"),
        ("T, can=['peek']", "not 'peek'"),
        ("T, fake='time'", "not 'time'"),
        ("T, cleanup=3", "not 3"),
    ],
)
def test_refuses_to_start_when_misused(arguments, message):
    run = talk(answering("return 1").replace("serve(T)", f"serve({arguments})"), HELLO)
    assert (run.status, run.lines) == (1, [])
    assert message in run.log


def test_stray_output_goes_to_the_log():
    run = talk("print('early')\n" + answering("print('late'); return os.write(1, b'raw')"), opening(), hit())
    assert (run.replies, run.log) == ([{}, {"count": 3}], "early\nlate\nraw")


def test_any_key_arrives_whole():
    keys = ["", "\0", "a\rb", "\n", "\u2028\u2029\u0085", "é😀" * 100_000]
    run = talk(answering("print(ascii(call.key)); return 1"), opening(), *(hit(key=key) for key in keys))
    assert run.log.splitlines() == [ascii(key) for key in keys]


def test_replies_before_a_crash_are_delivered():
    run = talk(answering("return os._exit(9) if call.now else 1"), opening(), hit(0), hit(1))
    assert (run.replies, run.status) == ([{}, {"count": 1}], 9)
