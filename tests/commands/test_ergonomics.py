"""Help, -n, completion and progress, as a person at a terminal meets them."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import shlex
import subprocess
import termios
from functools import partial

import pytest

from actors.cli import entry
from tests.harness.servers.tools import ROOT, tool
from tests.harness.support.daemon import FROM_CHECKOUT
from tests.harness.support.waiting import eventually, eventually_equal

SERVICE = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}"


class Terminal:
    """A program on a pseudo-terminal, with `svcmirror` on its PATH."""

    def __init__(self, command, home, stdout=None, term="xterm"):
        program = home / "svcmirror"
        program.write_text(f'#!/bin/sh\nexec {shlex.join(FROM_CHECKOUT)} "$@"\n')
        program.chmod(0o755)
        env = {"HOME": str(home), "PYTHONPATH": str(ROOT), "TERM": term, "LANG": "C.UTF-8"}
        env["PATH"] = f"{home}:{os.environ['PATH']}"
        env["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
        self._ours, its = pty.openpty()
        termios.tcsetwinsize(its, (24, 120))
        self._shown = b""
        self.process = subprocess.Popen(
            command,
            stdin=its,
            stdout=stdout or its,
            stderr=its,
            env=env,
            cwd=home,
            start_new_session=True,
            preexec_fn=partial(fcntl.ioctl, 0, termios.TIOCSCTTY),  # Or fish will not start.
        )
        os.close(its)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def shown(self):
        with contextlib.suppress(OSError):  # The program has ended.
            while select.select([self._ours], [], [], 0)[0] and (more := os.read(self._ours, 4096)):
                self._shown += more
        return self._shown.decode(errors="replace")

    def close(self):
        self.process.kill()
        self.process.communicate()
        os.close(self._ours)


@pytest.fixture
def terminal(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(
            contextlib.closing(Terminal(command, tmp_path, **options))
        )


@pytest.mark.parametrize("name", entry.SUBCOMMANDS)
def test_a_subcommands_help_is_short_and_has_an_example_before_its_options(svcmirror, name):
    text = svcmirror.run(name, "--help").stdout
    assert re.search(rf"^    .*svcmirror {name} ", text.partition("\nOptions:")[0], re.MULTILINE)
    assert len(text.splitlines()) < 60
    assert "--lease-duration" not in text


def test_the_daemons_help_has_every_option(svcmirror):
    text = svcmirror.run("--help").stdout
    assert [name for each in entry.daemon.params for name in each.opts if name not in text] == []


@pytest.mark.parametrize("line", ["plan -n tree", "-n tree plan", "plan -n=tree"])
def test_n_is_the_namespace_even_one_named_like_a_command(svcmirror, line):
    result = svcmirror.run(*line.split(), "-f", "-", "-o", "json", input=SERVICE)
    assert json.loads(result.stdout)["flows"][0]["objects"] == ["Service/tree/web"]


def test_explain_takes_a_bare_name_beside_exactly_one_namespace(svcmirror, cluster):
    cluster.service("web")
    line = ["explain", "web", "--kubeconfig", cluster.kubeconfig, "-n", cluster.namespace]
    assert "it has no endpoints" in svcmirror.run(*line).stdout
    assert "is not NAMESPACE/NAME" in svcmirror.run(*line, "-n", "other").stderr


@pytest.mark.parametrize(
    ("line", "cause"), [("-nodes", "-nodes is not an option"), ("-n --opt-in", "-n needs a value")]
)
def test_no_mistyped_flag_becomes_a_namespace(svcmirror, line, cause):
    result = svcmirror.run("plan", *line.split())
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", "source <(svcmirror completion bash)"),
        ("zsh -f", "autoload compinit; compinit -u; source <(svcmirror completion zsh)"),
        ("fish --no-config", "svcmirror completion fish | source"),
    ],
    ids=["bash", "zsh", "fish"],
)
@pytest.mark.server
def test_tab_completes_commands_options_choices_and_files(terminal, tmp_path, shell, setup):
    name, *options = shell.split()
    (tmp_path / "manifests.yaml").touch()
    screen = terminal(tool(name), *options, "-i")
    screen.type(f"{setup}; touch ready\n")
    eventually(lambda: screen.shown() and (tmp_path / "ready").exists())
    # Ctrl-A goes to the start of the line, so that what was completed is echoed and not run.
    screen.type("svcmirror --opt-in pl\t--str\t-o j\t-f man\t> line\x01echo \n")

    def line():
        screen.shown()
        return "".join(path.read_text() for path in tmp_path.glob("line"))

    eventually_equal(line, "svcmirror --opt-in plan --strict -o json -f manifests.yaml\n")


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_purge_shows_progress_only_on_a_terminal_and_never_in_its_output(
    terminal, svcmirror, eureka_fake, tmp_path, term
):
    mark = {"owner": "east", "installation": "default", "flow": "eureka", "source": "Service/a/web"}
    options = ["purge", "--yes", "--owner", "east", "--to-eureka", eureka_fake.url]

    def fill():
        for number in range(3):
            metadata = {f"svcmirror-{key}": value for key, value in mark.items()}
            eureka_fake.register("web", f"web-{number}", metadata=metadata)

    fill()
    piped = svcmirror.run(*options, env={"FORCE_COLOR": "1", "TERM": term})
    assert (piped.stderr, piped.stdout.splitlines()[-1]) == ("", "eureka: 3 removed")

    fill()
    screen = terminal(tmp_path / "svcmirror", *options, stdout=subprocess.PIPE, term=term)
    eventually(lambda: (screen.shown(), screen.process.poll())[1] is not None)
    assert screen.process.stdout.read().decode() == piped.stdout
    if term == "dumb":
        assert screen.shown() == ""
    else:
        assert re.search(r"Reading eureka.*Removing.*3/3", screen.shown(), re.DOTALL)
        assert screen.shown().endswith("\x1b[2K")  # The line is erased.
