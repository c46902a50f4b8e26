"""`waldo deploy`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from pipeline.cli.bundle import add_cache_option
from pipeline.cli.options import PATH_TYPE
from pipeline.cli.terminal import console
from pipeline.config.assets import list_assets
from pipeline.config.backup import make_backup
from pipeline.config.loader import read_config
from pipeline.deployment.bundle import build_bundle, format_bundle_name
from pipeline.deployment.ssh import INSTALLED_SCRIPT_PATH, SshHost
from pipeline.deployment.wheel_builder import compute_release_id
from pipeline.errors import WaldoError


@click.command()
@click.argument("destination", metavar="USER@HOST")
@click.option(
    "--config",
    "config_path",
    type=PATH_TYPE,
    help="Also upload this config, with its models and calibrations.",
)
@click.option("--team", metavar="NUMBER", help="Team number, which sets the robot's addresses.")
@click.option("--server", metavar="HOST[:PORT]", help="A NetworkTables server to use instead.")
@click.option("--address", help='A static IP address, "team" for 10.TE.AM.11, or "none".')
@click.option(
    "--fov",
    metavar="DEGREES",
    help="Horizontal field of view of each camera that has no lens model.",
)
@click.option("--radios", type=click.Choice(("on", "off")), help="Wi-Fi and Bluetooth.")
@click.option(
    "--bundle",
    "bundle_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Install this file from `waldo bundle` instead of the running version.",
)
@click.option(
    "-o", "ssh_options", metavar="OPTION", multiple=True, help="An ssh option, such as Port=2222."
)
@add_cache_option
def command(
    destination: str,
    config_path: Path | None,
    bundle_path: Path | None,
    ssh_options: tuple[str, ...],
    cache_directory: Path,
    **installer_options: str | None,
) -> None:
    """Install or upgrade Waldo on a coprocessor, which needs no internet access.

    Settings that were changed on the robot are never overwritten: the command lists the
    conflicts and exits.
    """
    host = SshHost(destination, ssh_options)
    installer_arguments = []
    for name, value in installer_options.items():
        if value:
            installer_arguments += [f"--{name}", value]
    with TemporaryDirectory() as temporary_directory:
        upload_paths = []
        if config_path:
            backup_path = Path(temporary_directory) / "settings.zip"
            backup_path.write_bytes(_make_complete_backup(config_path))
            upload_paths.append(backup_path)
            installer_arguments += ["--settings", backup_path.name]
        host_info = host.query_info()
        if bundle_path is None and host_info.release_id != compute_release_id():
            platform = host_info.get_platform()
            bundle_path = Path(temporary_directory) / format_bundle_name(platform)
            build_bundle(bundle_path, platform, cache_directory, console.print)
        if bundle_path:
            upload_paths.append(bundle_path)
        else:
            console.print(f"{destination} has this version already.")
        if upload_paths:
            host.upload_files(upload_paths, host_info.upload_directory)
    installer = ["sh", f"./{bundle_path.name}"] if bundle_path else ["bash", INSTALLED_SCRIPT_PATH]
    if exit_status := host.run_as_root([*installer, *installer_arguments], host_info):
        sys.exit(2 if exit_status == 2 else 1)


def _make_complete_backup(config_path: Path) -> bytes:
    """Back up a config, raising WaldoError if one of its assets is missing."""
    for asset_path in list_assets(read_config(config_path)):
        if not (config_path.parent / asset_path).is_file():
            raise WaldoError(
                f"{config_path} refers to {asset_path}, which does not exist; "
                "add the file or correct its path"
            )
    return make_backup(config_path)
