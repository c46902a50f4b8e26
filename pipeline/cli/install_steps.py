"""Internal commands that `deploy/install.sh` runs. They are not subcommands of `waldo`."""

import sys
from pathlib import Path
from typing import BinaryIO

import click

from pipeline.cli.options import PATH_TYPE
from pipeline.cli.terminal import console
from pipeline.config.loader import read_config
from pipeline.deployment.config_sync import ConfigConflictError, sync_config
from pipeline.deployment.precompile import precompile_jit_functions
from pipeline.errors import WaldoError
from pipeline.recordings.adoption import adopt_version_1_recordings
from pipeline.recordings.store import RecordingStore
from pipeline.settings.networktables import NetworkTablesSettings


@click.group()
def run_install_step() -> None:
    """Run one step of the installer."""


@run_install_step.command("compile")
def run_compile_step() -> None:
    """Compile and cache every numba function that `waldo run` can call."""
    precompile_jit_functions()


@run_install_step.command("configure")
@click.argument("config_path", type=PATH_TYPE)
@click.option("--team")
@click.option("--server")
@click.option("--fov", "fov_deg", type=float)
@click.option("--settings", "backup_file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True)
def run_configure_step(
    config_path: Path,
    team: str | None,
    server: str | None,
    fov_deg: float | None,
    backup_file: BinaryIO | None,
    dry_run: bool,
) -> None:
    """Create or update the config."""
    networktables = NetworkTablesSettings.parse({"team": team}) if team else None
    if server:
        networktables = NetworkTablesSettings.from_address(server)
    backup = backup_file.read() if backup_file else None
    try:
        sync_config(config_path, networktables, backup, dry_run, fov_deg)
    except ConfigConflictError as error:
        for conflict in error.conflicts:
            console.print(f"  {conflict}")
        raise
    if not dry_run:
        directory = config_path.parent / read_config(config_path).recording.directory
        adopt_version_1_recordings(RecordingStore(directory))


if __name__ == "__main__":
    try:
        run_install_step()
    except WaldoError as error:
        console.print(f"waldo: {error}")
        sys.exit(2)
