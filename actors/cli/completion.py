"""`svcmirror completion`: the script for a shell, and the answers that the script asks for."""

import copy
from collections.abc import Mapping

import click
from click.shell_completion import shell_complete

from actors.cli.strict import StrictCommand

COMPLETE_VARIABLE = "_SVCMIRROR_COMPLETE"  # The script sets it when it calls us.

_PATHS = ("FILE", "[LOG]")


@click.command(cls=StrictCommand)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion(shell: str) -> int:
    """Print the script that completes commands and options in a shell.

    \b
      source <(svcmirror completion bash)    # in ~/.bashrc
      source <(svcmirror completion zsh)     # in ~/.zshrc, after compinit
      svcmirror completion fish | source     # in ~/.config/fish/config.fish
    """
    return _answer(click.Command(None), f"{shell}_source")


def complete(
    instruction: str, daemon: click.Command, subcommands: Mapping[str, click.Command]
) -> int:
    """Prints what may follow the words that the shell has put in the environment.

    Plain copies of the commands answer, since ours refuse a line that is only half typed.
    """
    commands = {
        name: click.Command(name, params=_params(each), short_help=each.get_short_help_str(80))
        for name, each in subcommands.items()
    }
    return _answer(click.Group(commands=commands, params=_params(daemon)), instruction)


def _params(command: click.Command) -> list[click.Parameter]:
    params = [copy.copy(param) for param in command.params]
    for param in params:
        if param.metavar in _PATHS:
            param.type = click.Path()
    return params


def _answer(command: click.Command, instruction: str) -> int:
    return shell_complete(command, {}, "svcmirror", COMPLETE_VARIABLE, instruction)
