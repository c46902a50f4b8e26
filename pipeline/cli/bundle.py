"""`waldo bundle`."""

from pathlib import Path

import click

from pipeline.cli.options import PATH_TYPE, add_overwrite_option
from pipeline.cli.terminal import console
from pipeline.deployment.bundle import build_bundle, format_bundle_name
from pipeline.deployment.wheels import ARCHITECTURES, PYTHON_VERSIONS, TargetPlatform
from pipeline.system.outputs import open_output

add_cache_option = click.option(
    "--cache",
    "cache_directory",
    type=PATH_TYPE,
    envvar="WALDO_WHEELS",
    default=Path(click.get_app_dir("waldo", roaming=False)) / "wheels",
    help="Directory that caches downloaded wheels, so that later runs work offline.",
)


@click.command()
@click.option(
    "--arch", "architecture", type=click.Choice(ARCHITECTURES), default="aarch64", show_default=True
)
@click.option(
    "--python",
    "python_version",
    type=click.Choice(PYTHON_VERSIONS),
    default="3.13",
    show_default=True,
    help="The coprocessor's Python: 3.13 on Trixie, 3.11 on Bookworm, 3.12 on Ubuntu 24.04.",
)
@click.option("--out", "output_path", type=PATH_TYPE, help="Output file or directory.")
@click.option("--debian-mirror", metavar="URL", help="Include Python, for a Debian without it.")
@add_cache_option
@add_overwrite_option
def command(
    architecture: str,
    python_version: str,
    output_path: Path | None,
    debian_mirror: str | None,
    cache_directory: Path,
    overwrite: bool,
) -> None:
    """Build a single-file offline installer of this Waldo for a coprocessor."""
    platform = TargetPlatform(architecture, python_version)
    if output_path is None or output_path.is_dir():
        output_path = (output_path or Path()) / format_bundle_name(platform)
    with open_output(output_path, overwrite) as temporary_path:
        build_bundle(temporary_path, platform, cache_directory, console.print, debian_mirror)
    size_mb = output_path.stat().st_size / 1e6
    console.print(f"Wrote {output_path} ({size_mb:.0f} MB). To install it:")
    console.print(f"  from this computer:  waldo deploy USER@HOST --bundle {output_path}")
    console.print(f"  on the coprocessor:  sudo sh {output_path.name}")
