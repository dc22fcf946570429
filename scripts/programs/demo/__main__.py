import contextlib
import signal
import sys

import click

from scripts.programs.demo.narration import heading, say
from scripts.programs.demo.stage import Stage
from scripts.programs.demo.tour import Tour


@click.command()
@click.option("--keep", is_flag=True, help="Stay up afterwards, until Ctrl-C.")
def demo(keep: bool) -> None:
    """Start Kubernetes, Eureka and Consul on loopback, and move a service from VMs into Pods.

    What is missing is installed into .cache. Your own cluster and kubeconfig are never used.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with contextlib.ExitStack() as running:
        tour = Tour(Stage(running))
        tour.run()
        if keep:
            with contextlib.suppress(KeyboardInterrupt):
                tour.stay_up()
        heading("Stopping")
        status = tour.finish()
        say(f"svcmirror exited with status {status}.")
    say("Every server is stopped, and its data removed.")
    sys.exit(1 if status else 0)


if __name__ == "__main__":
    try:
        demo(prog_name="scripts/demo")
    except (AssertionError, RuntimeError, OSError) as error:
        sys.exit(f"The demo failed, and has stopped its servers: {error}")
