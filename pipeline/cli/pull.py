"""`waldo pull`."""

from pathlib import Path

import click
from rich.progress import DownloadColumn, TransferSpeedColumn

from pipeline.cli.options import PATH_TYPE
from pipeline.cli.password import prompt_password
from pipeline.cli.terminal import console, create_progress_bar
from pipeline.client.download import Downloader, RemoteRecording, select_newest_match
from pipeline.client.http import CoprocessorClient
from pipeline.system.files import format_names


@click.command()
@click.argument("host")
@click.option(
    "--out",
    "output_directory",
    type=PATH_TYPE,
    default="recordings",
    help="The output directory. Default: recordings.",
)
@click.option(
    "--all", "download_all", is_flag=True, help="Download every recording that is missing locally."
)
def command(host: str, output_directory: Path, download_all: bool) -> None:
    """Download the newest match and the current settings from the coprocessor at HOST[:PORT].

    Run it again to resume. It prompts for the web password, or reads it from standard input.
    """
    client = CoprocessorClient(host, lambda: prompt_password("Web password"))
    downloader = Downloader(client, console.print)
    recordings = downloader.list_recordings()
    selected = recordings if download_all else select_newest_match(recordings)
    missing = [recording for recording in selected if not recording.is_downloaded(output_directory)]
    for recording in reversed(missing):
        _download_with_progress(downloader, recording, output_directory)
    if not missing:
        console.print("No new recordings." if recordings else "The robot has no recordings.")
    older_names = [
        recording.name
        for recording in reversed(recordings)
        if recording not in selected and not recording.is_downloaded(output_directory)
    ]
    if older_names:
        console.print(f"To download the older recordings, add --all: {format_names(older_names)}")
    config_path = output_directory / "robot" / "waldo.toml"
    downloader.download_settings(config_path)
    console.print(f"The robot's settings are in {config_path}.")
    if recordings:
        console.print(f"To review the recordings: waldo review {output_directory}")


def _download_with_progress(
    downloader: Downloader, recording: RemoteRecording, output_directory: Path
) -> None:
    with create_progress_bar() as bar:
        bar.columns = (*bar.columns, DownloadColumn(), TransferSpeedColumn())
        task = bar.add_task(recording.name, total=recording.size_bytes)
        downloader.download_recording(
            recording, output_directory, lambda offset: bar.update(task, completed=offset)
        )
    note = ", which is still being recorded; pull again for the rest" if recording.active else ""
    console.print(f"Downloaded {recording.name} ({recording.size_bytes / 1e6:.1f} MB){note}.")
