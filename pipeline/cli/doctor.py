"""`waldo doctor`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from pipeline.cli.options import PATH_TYPE
from pipeline.cli.terminal import console
from pipeline.config.loader import read_config
from pipeline.config.root import Config
from pipeline.deployment.doctor import Finding, benchmark, cameras, machine, network

Section = tuple[str, Iterable[Finding]]


@click.command()
@click.option(
    "--config", "config_path", type=PATH_TYPE, help="Defaults to the installed service's config."
)
def command(config_path: Path | None) -> None:
    """Check the cameras, robot connection, ports, disk, power and radios, and time each pipeline.

    Each problem is printed with its fix. The exit status is 1 if there is any problem.
    """
    if config_path is None and machine.INSTALLED_CONFIG_PATH.exists():
        config_path = machine.INSTALLED_CONFIG_PATH
    problem_count = 0
    for title, findings in _run_checks(read_config(config_path) if config_path else None):
        for index, finding in enumerate(findings):
            if index == 0:
                console.print(title, style="bold")
            _print_finding(finding)
            problem_count += finding.fix is not None
    if config_path is None:
        console.print("Pass --config to also check the robot connection, ports, disk and speed.")
    console.print(f"Problems: {problem_count or 'none'}", style="bold")
    sys.exit(1 if problem_count else 0)


def _run_checks(config: Config | None) -> Iterator[Section]:
    service_state = machine.query_service_state()
    service_active = service_state.get("ActiveState") == "active"
    yield "Machine", [*machine.check_service(service_state), *machine.check_hardware()]
    yield "USB cameras", cameras.list_connected_cameras()
    if config is None:
        return
    camera_findings, frames = [], []
    for camera in config.cameras:
        finding, frame = cameras.capture_test_frame(camera, config, service_active)
        camera_findings += [finding, *cameras.check_camera_settings(camera, config)]
        frames.append(frame)
    yield f"Cameras in {config.path}", camera_findings
    subnet_finding = network.check_subnet(config.networktables, network.list_local_addresses())
    yield "Robot", [subnet_finding, *network.check_connection(config.networktables)]
    yield "Ports", network.check_ports(config, service_active)
    yield "Disk", machine.check_disk(config)
    speed_findings = (
        finding
        for camera, frame in zip(config.cameras, frames, strict=True)
        for finding in benchmark.benchmark_pipelines(config, camera, frame)
    )
    yield "Speed, with the service running" if service_active else "Speed", speed_findings


def _print_finding(finding: Finding) -> None:
    console.print(f"  {'!' if finding.fix else '-'} {finding.text}", style=finding.fix and "red")
    for detail in finding.details:
        console.print(f"      {detail}")
    if finding.fix:
        console.print(f"      fix: {finding.fix}")
