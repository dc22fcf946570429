"""The daemon's command and the subcommands, and which of them a command line names."""

import os
from collections.abc import Sequence

import click

from actors import PROGRAM, VERSION
from actors.app.daemon import Daemon
from actors.app.settings import Settings
from actors.cli import replaced_tools
from actors.cli.command_line import CommandLine
from actors.cli.completion import completion
from actors.cli.explain import explain
from actors.cli.grpc_filter import grpc_filter
from actors.cli.plan import plan
from actors.cli.purge import purge
from actors.cli.sectioned import SectionedCommand
from actors.cli.status import status
from actors.cli.tree import tree

SUBCOMMANDS = {
    str(command.name): command
    for command in (status, tree, plan, explain, purge, grpc_filter, completion)
}


class _Main(SectionedCommand):
    lists_every_option = True

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[COMMAND]", "[OPTIONS]"]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(n, c.get_short_help_str(80)) for n, c in SUBCOMMANDS.items()])
        super().format_options(ctx, formatter)


@click.command(cls=_Main)
@click.version_option(VERSION, prog_name=PROGRAM)
def daemon(settings: Settings) -> None:
    """Keeps Kubernetes, service registries and Istio in step.

    With no command it runs the flows that its options name, any number at once:

    \b
      svcmirror --to-eureka http://eureka:8761/eureka --namespace shop
      svcmirror --to-consul http://consul:8500 --from-eureka http://eureka:8761
      svcmirror plan --to-eureka http://eureka:8761      # writes nothing

    Each option is also SVCMIRROR_<NAME> in the environment. Durations read 500ms, 30s or 5m. The
    command lines of eurekamirror, kube2consul, ServiceComb's Istio bridge and transflect work too.
    """
    code = Daemon(settings).run()
    # A thread that is stuck in a call must not hold up the exit.
    os._exit(code)


def choose(
    arguments: Sequence[str],
) -> tuple[str, click.Command, Sequence[str], CommandLine | None]:
    """The subcommand's name, if any; the command; its arguments; and how they were spelled."""
    name, rest = _split_off_subcommand(arguments, daemon.valued)
    command = SUBCOMMANDS[name] if name else daemon
    if not isinstance(command, SectionedCommand):
        return name, command, rest, None
    line = replaced_tools.expand(rest, os.environ, command.valued)
    return name, command, line.arguments, line


def _split_off_subcommand(
    arguments: Sequence[str], valued: dict[str, bool]
) -> tuple[str, list[str]]:
    """It may follow options, so that `plan` can be added to the daemon's own command line."""
    for index, word in enumerate(arguments):
        if word in SUBCOMMANDS and not (
            index and replaced_tools.takes_value(arguments[index - 1], valued)
        ):
            return word, [*arguments[:index], *arguments[index + 1 :]]
    return "", list(arguments)
