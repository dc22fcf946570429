"""Reads the command line, runs the daemon or a subcommand, and turns errors into one line."""

import os
import signal
from collections.abc import Sequence

import click

from actors import PROGRAM
from actors.cli.completion import COMPLETE_VARIABLE, complete
from actors.cli.output import say
from actors.cli.tree import tree
from adapters.core.errors import BadSetting, MirrorError

FAILED, BAD_SETTINGS, INTERRUPTED = 1, 2, 130


def run(arguments: Sequence[str]) -> int:
    try:
        return _dispatch(arguments)
    except click.UsageError as error:
        sentence = error.format_message().rstrip(".")
        stop = "" if sentence.endswith(("?", "?)")) else "."
        return _fail(f"{sentence}{stop} See --help.", BAD_SETTINGS)
    except BadSetting as error:
        return _fail(str(error), BAD_SETTINGS)
    except (MirrorError, click.ClickException) as error:
        return _fail(str(error), FAILED)
    except OSError as error:  # Such as a full disk under standard output.
        return _fail(str(error), FAILED)
    except click.Abort:
        return INTERRUPTED


def _dispatch(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] == tree.name:
        return _invoke(tree, arguments[0], arguments[1:])
    # Not at the top: this takes most of a second, and `tree` needs none of it.
    from actors.cli import commands

    if instruction := os.environ.get(COMPLETE_VARIABLE):
        return complete(instruction, commands.daemon, commands.SUBCOMMANDS)
    name, command, rest, line = commands.choose(arguments)
    return _invoke(command, name, rest, line)


def _invoke(command: click.Command, name: str, rest: Sequence[str], line: object = None) -> int:
    if name:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
    code = command.main(
        rest,
        f"{PROGRAM} {name}".strip(),
        obj=line,
        standalone_mode=False,
        help_option_names=["-h", "--help"],
        max_content_width=100,
    )
    return code if isinstance(code, int) else 0


def _fail(message: str, code: int) -> int:
    say(f"{PROGRAM}: {message}", err=True)
    return code
