"""`svcmirror tree`: the supervision tree, from the log alone."""

import contextlib
import os
from collections.abc import Iterator

import click

from actors.cli.strict import StrictCommand
from adapters.core.errors import BadSetting
from adapters.core.text import printable


@click.command(cls=StrictCommand, short_help="Show the supervision tree, from a log.")
@click.argument("log", default="-", metavar="[LOG]")
@click.option("-f", "--follow", is_flag=True, help="Keep reading, and show each change.")
@click.option(
    "--path",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Only this branch, such as eureka/shop or '*/shop/cart'; repeatable.",
)
@click.option("--unhealthy", is_flag=True, help="Only the actors that need attention.")
@click.option("--all", "unfold", is_flag=True, help="Do not fold large healthy branches.")
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def tree(
    log: str, follow: bool, paths: tuple[str, ...], unhealthy: bool, unfold: bool, output: str
) -> None:
    """Show each actor's state, age, restarts and last error, from LOG or standard input.

    \b
      kubectl logs -f deploy/svcmirror | svcmirror tree --follow
    """
    # Not at the top: the daemon imports this module, and has no use for rich.
    from actors.cli.treeview.render import Filter
    from actors.cli.treeview.replay import Replay
    from actors.cli.treeview.screen import REFRESH_INTERVAL, Screen
    from actors.cli.treeview.stream import batches

    if log == "-" and os.isatty(0):
        raise BadSetting("name a log file, or pipe one in: kubectl logs POD | svcmirror tree")
    origin = "standard input" if log == "-" else printable(log)
    replay = Replay()
    screen = Screen(replay, Filter(paths, unhealthy), fold=not unfold, json=output == "json")

    def changes() -> Iterator[bool]:
        try:
            for lines in batches(log, follow=follow, timeout=REFRESH_INTERVAL / 2):
                yield replay.read(lines)
        except OSError as error:
            raise BadSetting(f"{origin} cannot be read: {error.strerror}") from None

    with contextlib.suppress(KeyboardInterrupt):
        if follow:
            screen.follow(changes())
        else:
            for _ in changes():
                pass
    if not replay.current_runs():
        raise click.ClickException(
            f"{origin} tells of no actor: it must be svcmirror's log, at --log-level info. "
            "If its start is gone, SIGUSR1 makes svcmirror log the whole tree"
        )
    if not follow:
        screen.show()
