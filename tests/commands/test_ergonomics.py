"""Help, -n, completion and progress, as a person at a terminal meets them."""

import contextlib
import json
import re
import subprocess

import pytest

from actors.cli import commands
from tests.harness.servers.tools import tool
from tests.harness.support.terminal import Terminal
from tests.harness.support.waiting import eventually, eventually_equal

SERVICE = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}"


@pytest.fixture
def terminal(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(
            contextlib.closing(Terminal(command, tmp_path, **options))
        )


@pytest.mark.parametrize("name", commands.SUBCOMMANDS)
def test_a_subcommands_help_is_short_and_has_an_example_before_its_options(svcmirror, name):
    text = svcmirror.run(name, "--help").stdout
    assert re.search(rf"^    .*svcmirror {name} ", text.partition("\nOptions:")[0], re.MULTILINE)
    assert len(text.splitlines()) < 60
    assert "--lease-duration" not in text


def test_the_daemons_help_has_every_option(svcmirror):
    text = svcmirror.run("--help").stdout
    assert [name for each in commands.daemon.params for name in each.opts if name not in text] == []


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
