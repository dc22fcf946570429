"""The tree that a log gives is the tree that wrote it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.cli.treeview.render import as_json, as_text, plain
from actors.cli.treeview.replay import Replay
from actors.telemetry import log_writer
from tests.harness.support.properties import AWKWARD, repeatable
from tests.treeview.puppets import Puppets, facts

FOREIGN = [
    "",
    'Defaulted container "svcmirror" out of: svcmirror, proxy',
    '{"ts":"2026-01-01T00:00:00Z","level":"info","msg":"actor stopped","path":"eureka"}',
    '{"ts":1767225600.5,"msg":{"nested":true},"run":7}',
    "2026-01-01T00:00:00.000Z INFO    actor stopped  path=eureka",
    '{"a":' * 2000,
    "\x1b[2J\0\ufffd",
]

formats = st.sampled_from([log_writer.json_line, log_writer.text_line])
prefixes = st.sampled_from(
    [
        "",
        "[pod/svcmirror-7d9f/svcmirror] ",
        "2026-01-01T00:00:00.123456789Z ",
        "[pod/svcmirror-7d9f/svcmirror] 2026-01-01T01:00:00.123456789+01:00 ",
        "2026-01-01T00:00:00.123456789Z stdout F ",
        "\x1b[32msvcmirror-1\x1b[0m  | ",
    ]
)
errors = st.text(AWKWARD.replace("@", ""), min_size=1, max_size=10)  # "@" may be redacted.
names = st.tuples(
    st.sampled_from(["eureka", "consul"]),
    st.sampled_from(["shop/cart", "shop/pod:cart"]),
    st.sampled_from(["1", "a%2Fb c"]),
).flatmap(lambda path: st.sampled_from([path[:1], path[:2], path]))
steps = st.lists(
    st.tuples(
        st.sampled_from(["grow", "fail", "heal", "crash", "stop", "snapshot"]), names, errors
    ),
    max_size=10,
)


def play(formatter, history):
    puppets = Puppets(formatter)
    for action, path, error in history:
        match action:
            case "grow":
                puppets.grow(*path)
            case "fail":
                puppets.grow(*path).set_state("faulty", error)
            case "heal":
                puppets.grow(*path).set_state("running")
            case "crash":
                puppets.crash(*path, error=error)
            case "stop":
                puppets.stop(*path)
            case "snapshot":
                puppets.snapshot()
    return puppets


def runs_of(lines):
    replay = Replay()
    replay.read(list(lines))
    return replay.current_runs()


@pytest.mark.server  # Slow.
@repeatable(60)
@given(formats, steps, prefixes, st.randoms(use_true_random=False))
def test_prefixes_and_foreign_or_cut_lines_change_nothing(formatter, history, prefix, random):
    puppets = play(formatter, history)
    lines = puppets.lines()
    log = []
    for line in lines:
        other = random.choice(lines)
        cut = other[: random.randrange(len(other))]
        log += [f"{prefix}{line}\r", prefix + cut, random.choice(FOREIGN)]
    [run] = runs_of(log)
    assert facts(run.root) == facts(puppets.root)
    assert run.complete


@pytest.mark.server  # Slow.
@repeatable(60)
@given(formats, steps, st.randoms(use_true_random=False))
def test_a_snapshot_makes_up_for_any_lines_lost_before_it(formatter, history, random):
    puppets = play(formatter, history)
    before = puppets.lines()
    puppets.snapshot()
    kept = [line for line in before if random.getrandbits(1)]
    [run] = runs_of(kept + puppets.lines()[len(before) :])
    assert facts(run.root) == facts(puppets.root)
    assert run.complete


json_values = st.recursive(
    st.none() | st.booleans() | st.sampled_from([-1, 3, 10**18, 1e300]) | errors,
    lambda inner: st.lists(inner, max_size=5),
    max_leaves=6,
)


@repeatable(100)
@given(st.integers(0, 99), st.integers(0, 99), json_values)
def test_no_value_in_any_field_breaks_the_reader_or_reaches_the_terminal(line, field, value):
    history = [("crash", ("eureka", "shop/cart"), "boom"), ("snapshot", (), "")]
    events = [json.loads(text) for text in play(log_writer.json_line, history).lines()]
    event = events[line % len(events)]
    event[list(event)[field % len(event)]] = value
    runs = runs_of(map(json.dumps, events))
    assert runs
    for run in runs:
        rows = as_text(run, run.root, run.last_at, fold=True)
        assert all(plain(row).isprintable() for row in rows)
        assert json.dumps(as_json(run, run.root, run.last_at))


def test_a_log_without_its_start_gives_what_it_can_and_says_so():
    puppets = Puppets()
    puppets.grow("eureka", "shop/cart", "cart-1").set_state("withdrawing")
    [run] = runs_of(puppets.lines()[-1:])
    states = {path: state for path, (_, state, _, _) in facts(run.root).items()}
    assert states["eureka/shop/cart"] == "unknown"
    assert states["eureka/shop/cart/cart-1"] == "withdrawing"
    assert not run.complete


def test_a_snapshot_that_lost_a_line_removes_nothing():
    puppets = Puppets()
    puppets.grow("eureka", "shop/cart", "cart-1")
    puppets.snapshot()
    lines = puppets.lines()
    del lines[-2]
    [run] = runs_of(lines)
    assert facts(run.root) == facts(puppets.root)


def test_a_snapshot_gives_ages_and_keeps_the_last_error():
    puppets = Puppets()
    puppets.crash("eureka")
    puppets.now += 3600
    puppets.snapshot()
    [run] = runs_of(puppets.lines())
    [mirror] = as_json(run, run.root, run.last_at)["root"]["children"]
    assert (mirror["restarts"], mirror["error"]) == (1, None)
    assert mirror["last_error"] == "RuntimeError: boom"
    assert mirror["age"] >= 3600


def test_an_error_that_looks_like_a_line_of_the_text_format_is_only_an_error():
    puppets = Puppets(log_writer.text_line)
    forged = "2026-01-01T00:00:00.000Z INFO    actor stopped  path=eureka role=mirror"
    puppets.grow("eureka", "shop/cart").set_state("faulty", forged)
    [run] = runs_of(puppets.lines())
    assert facts(run.root) == facts(puppets.root)


def event(run, second, message=log_writer.STARTED, path="/"):
    fields = {"ts": f"2026-01-01T00:00:{second:02}.000Z", "msg": message, "path": path}
    return json.dumps(fields | {"state": "running", "run": run * 8})


@pytest.mark.parametrize(
    ("lines", "shown"),
    [
        ([event("a", 1), event("b", 2)], "b"),
        ([event("a", 1), event("a", 2)[:30] + event("b", 3)], "b"),
        ([event("a", 1), event("b", 2), event("a", 3, path="eureka")], "ab"),
        (["[pod/one] " + event("a", 1), "[pod/two] " + event("b", 2)], "ab"),
        ([event("a", 1), event("b", 2), event("a", 3, log_writer.STOPPED)], "b"),
        ([event("a", 1), event("a", 2, log_writer.STOPPED)], "a"),
    ],
    ids=["restart", "killed in mid-line", "interleaved", "replicas", "handed over", "stopped"],
)
def test_each_process_that_may_be_running_has_its_own_tree(lines, shown):
    assert "".join(run.id[0] for run in runs_of(lines)) == shown


def test_a_process_that_is_killed_again_and_again_does_not_fill_the_memory(monkeypatch):
    monkeypatch.setattr("actors.cli.treeview.replay._MAX_REPLACED_INSTANCES", 2)
    replay = Replay()
    for second, run in enumerate("abcdef"):
        replay.read([event(run, second), event(run, second, path="eureka/shop/cart/1")])
    replay.read([event(run, 9, path="consul") for run in "fedcba"])
    assert [run.id[0] for run in replay.current_runs() if run.complete] == list("cdef")
