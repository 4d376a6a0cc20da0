"""The `ddpg-nav` command. Each subcommand imports what it needs only when it runs."""

import typer

from ddpg_nav.cli.evaluate import evaluate
from ddpg_nav.cli.lifetime import clean_ending
from ddpg_nav.cli.train import train

app = typer.Typer(
    help="Mapless navigation for ROS 2 robots, learned with DDPG.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train)
app.command("eval")(evaluate)


def main() -> None:
    with clean_ending():
        app(prog_name="ddpg-nav")
