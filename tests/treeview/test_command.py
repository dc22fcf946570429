"""`svcmirror tree`, as an operator runs it."""

import json
import os
import pty
import re
import select
import signal
import subprocess

import pytest
from click.testing import CliRunner

from actors.cli.tree import tree
from tests.harness.servers.tools import ROOT
from tests.harness.support.daemon import FROM_CHECKOUT
from tests.harness.support.waiting import TIMEOUT, eventually, eventually_equal
from tests.treeview.puppets import Puppets


@pytest.fixture
def shop():
    puppets = Puppets()
    for number in range(12):
        puppets.grow("eureka", "shop/cart", f"cart-{number:02}")
    puppets.grow("eureka", "shop/cart", "cart-new").set_state("unregistered", "400\x1b[2J\nBad")
    puppets.grow("eureka", "shop/carts", "carts-1")
    puppets.crash("consul", "shop/cart", "cart-00")
    return puppets


@pytest.fixture
def log(tmp_path, shop):
    path = tmp_path / "svcmirror.log"
    path.write_text("\n".join(shop.lines()) + "\n")
    return path


def shown(log, *options):
    """Without the title, and without ages, which depend on the machine."""
    result = CliRunner().invoke(tree, [str(log), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [re.sub(r" +(\d+[smhd])+\b", "", line) for line in result.output.splitlines()[1:]]


def names(log, *options):
    return [line.lstrip("│├└─ ").split()[0] for line in shown(log, *options)]


def paths(document):
    def below(actor):
        return {actor["path"]: actor["state"]} | {
            path: state for child in actor["children"] for path, state in below(child).items()
        }

    [run] = json.loads(document)["runs"]
    return below(run["root"])


def test_healthy_branches_are_folded_and_users_text_is_escaped(log):
    assert shown(log) == [
        "/                     running",
        "├── consul            active",
        "│   └── shop/cart     running",
        "│       └── cart-00   registered  1 restart  last error: RuntimeError: boom",
        "└── eureka            active",
        "    ├── shop/cart     running",
        r"    │   ├── cart-new  unregistered  400\x1b[2J\nBad",
        "    │   └── … 12 instances registered",
        "    └── shop/carts    running",
        "        └── carts-1   registered",
    ]
    assert "cart-11" in names(log, "--all")


def test_filters_keep_what_matches_and_its_ancestors(log):
    assert names(log, "--unhealthy") == ["/", "eureka", "shop/cart", "cart-new"]
    assert names(log, "--path", "consul/") == ["/", "consul", "shop/cart", "cart-00"]
    assert names(log, "--path", "*/shop/carts") == ["/", "eureka", "shop/carts", "carts-1"]
    assert "shop/carts" not in names(log, "--path", "eureka/shop/cart")
    assert names(log, "--path", "consul", "--unhealthy") == ["/"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_saved_on_windows_reads_the_same(log, encoding):
    expected = shown(log)
    log.write_bytes(log.read_text().strip().replace("\n", "\r\n").encode(encoding))
    assert shown(log) == expected


def test_a_log_that_starts_with_zeros_after_a_rotation_reads_the_same(log):
    expected = shown(log)
    log.write_bytes(bytes(100) + b"\n" + log.read_bytes())
    assert shown(log) == expected


def test_output_that_takes_only_ascii_still_shows_the_branches(log):
    result = CliRunner(charset="ascii").invoke(tree, [str(log)], catch_exceptions=False)
    assert "    |   `-- ... 12 instances registered" in result.output.splitlines()


def test_json_is_indented_whatever_text_it_holds(log):
    for error in ("é", r"\udc80"):
        fields = f'path=eureka role=mirror state=active error="{error}" run=c0ffee00'
        log.write_text(f"2026-01-01T00:00:00.000Z WARNING state changed  {fields}\n")
        output = CliRunner().invoke(tree, [str(log), "-o", "json"]).output
        assert output == json.dumps(json.loads(output), indent=2) + "\n"


@pytest.mark.server
class TestAsAProcess:
    def test_bad_input_is_one_line(self, svcmirror):
        missing, foreign = svcmirror.run("tree", "absent.log"), svcmirror.run("tree", input="hi\n")
        assert (missing.returncode, foreign.returncode) == (2, 1)
        assert re.fullmatch(r".*absent\.log cannot be read.*\n", missing.stderr)
        assert re.fullmatch(r".*tells of no actor.*\n", foreign.stderr)

    def test_a_followed_file_survives_rotation(self, svcmirror, shop, log):
        follower = svcmirror.start("tree", log, "--follow", "-o", "json")

        def latest():
            return paths(follower.output.split("\n")[-2])

        eventually(lambda: latest()["eureka/shop/cart/cart-new"] == "unregistered")
        written = len(shop.lines())
        shop.grow("eureka", "shop/cart", "cart-new").set_state("registered")
        log.rename(log.with_suffix(".1"))
        log.write_text("\n".join(shop.lines()[written:]) + "\n")
        eventually(lambda: latest()["eureka/shop/cart/cart-new"] == "registered")

    def test_a_terminal_shows_a_followed_pipe_live_and_in_colour(self, log):
        ours, theirs = pty.openpty()
        environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
        for name in ("NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
            environment.pop(name, None)
        command, screen = [*FROM_CHECKOUT, "tree", "--follow"], bytearray()

        def has_shown(text):
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            return text in screen

        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=theirs, cwd=ROOT, env=environment
        ) as follower:
            try:
                follower.stdin.write(log.read_bytes())
                follower.stdin.flush()
                eventually(lambda: has_shown(b"\x1b[32m  registered"))
                follower.stdin.close()
                eventually(lambda: has_shown(b"") and follower.poll() is not None)
                assert follower.wait(TIMEOUT) == 0
            finally:
                follower.kill()
                os.close(ours)
                os.close(theirs)


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_a_daemons_log_gives_its_tree_even_without_its_start(
    cluster, eureka_fake, mirror, svcmirror, log_format
):
    cluster.service("cart")
    pod = cluster.pod(app="cart")
    daemon = mirror("--to-eureka", eureka_fake.url, "--log-format", log_format)
    [instance] = eventually(lambda: eureka_fake.instances("cart"))
    assert instance["ipAddr"] == pod.ip
    endpoint = f"eureka/{cluster.namespace}/cart"
    expected = {
        "/": "running",
        "eureka": "active",
        endpoint: "running",
        f"{endpoint}/{instance['instanceId']}": "registered",
    }

    def tree_from(start):
        result = svcmirror.run("tree", "-o", "json", input=daemon.output[start:])
        return result.returncode == 0 and paths(result.stdout)

    eventually_equal(lambda: tree_from(0), expected)
    rotated_away = len(daemon.output) - 10
    daemon.signal(signal.SIGUSR1)
    eventually_equal(lambda: tree_from(rotated_away), expected)
