"""The `ddpg-nav` command. Each subcommand imports what it needs only when it runs."""

import sys

import typer

from ddpg_nav.cli.bag import bag
from ddpg_nav.cli.doctor import doctor
from ddpg_nav.cli.evaluate import evaluate, export
from ddpg_nav.cli.experiments import plot, sweep
from ddpg_nav.cli.nav2 import nav2_params
from ddpg_nav.cli.profile import profile
from ddpg_nav.cli.robot import guard, stand_in
from ddpg_nav.cli.running import ros_arguments
from ddpg_nav.cli.train import train
from ddpg_nav.cli.world import world
from ddpg_nav.util.processes import clean_ending

app = typer.Typer(
    help="Mapless navigation for ROS 2 robots, learned with DDPG.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train)
app.command("eval")(evaluate)
app.command()(sweep)
app.command()(plot)
app.command()(world)
app.command("robot")(profile)
app.command()(nav2_params)
app.command()(bag)
app.command()(doctor)
app.command()(guard)
app.command()(stand_in)
app.command()(export)


def main() -> None:
    """Run the command in `sys.argv`, leaving any `--ros-args` to ROS."""
    with clean_ending():
        app(sys.argv[1 : len(sys.argv) - len(ros_arguments())], prog_name="ddpg-nav")
