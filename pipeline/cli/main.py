"""The entry point. A subcommand's module is imported only when that subcommand runs."""

import signal
import sys
from importlib import import_module
from typing import NamedTuple, NoReturn

import click

from pipeline.errors import WaldoError, format_error_line


class _Subcommand(NamedTuple):
    module_name: str
    summary: str


COMMANDS = {
    "demo": _Subcommand("demo", "Run the live pipeline on a synthetic scene."),
    "run": _Subcommand("run", "Process the cameras and publish to NetworkTables."),
    "check": _Subcommand("check", "Validate a config and the files that it references."),
    "calibrate": _Subcommand("calibrate", "Calibrate a camera's lens and mount."),
    "replay": _Subcommand("replay", "Find targets in recordings, videos or images."),
    "review": _Subcommand("review", "Inspect recordings and try settings, in a browser."),
    "export": _Subcommand("export", "Convert a recording to a .wpilog, an .mp4 or frames."),
    "label": _Subcommand("label", "Create a data set from recordings or videos."),
    "train": _Subcommand("train", "Train a detector on labelled frames."),
    "eval": _Subcommand("evaluate", "Score a detector against labels."),
    "doctor": _Subcommand("doctor", "Check this machine's cameras, network, disk and speed."),
    "password": _Subcommand("password", "Set the web page's password."),
    "bundle": _Subcommand("bundle", "Build the offline installer."),
    "deploy": _Subcommand("deploy", "Install Waldo on a coprocessor, over ssh."),
    "pull": _Subcommand("pull", "Download recordings and settings from a coprocessor."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise WaldoError(f"there is no command {cmd_name!r}; choose from {', '.join(COMMANDS)}")
        module = import_module(f"pipeline.cli.{COMMANDS[cmd_name].module_name}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.summary) for name, command in COMMANDS.items()])


@click.group("waldo", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="waldo-vision")
def root_command() -> None:
    """Waldo finds targets in camera frames, and publishes them to NetworkTables."""


def main() -> NoReturn:
    """Run a command. Invalid input or usage exits with status 2, and a bug keeps its traceback."""
    # Handle SIGTERM like Ctrl-C, so that a terminated command removes its partial output files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(root_command.main(prog_name="waldo", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _exit_with_error(error.format_message(), error.exit_code)
    except WaldoError as error:
        _exit_with_error(str(error), 2)
    except click.Abort:
        _exit_with_error("interrupted", 1)


def _exit_with_error(message: str, exit_status: int) -> NoReturn:
    click.echo(format_error_line(message), err=True)
    sys.exit(exit_status)
