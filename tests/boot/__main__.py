"""Install Waldo in a disposable Debian container with no external network, and inject faults.

    sudo python -m tests.boot WORK_DIRECTORY

It needs the packages mmdebstrap, systemd-container, iproute2 and e2fsprogs.
"""

import os
import platform
import shutil
import sys
from pathlib import Path

import click

from tests.boot.container import (
    HOST_ADDRESS,
    NETWORK_MANAGER_PACKAGES,
    Container,
    build_rootfs,
    run_command,
)
from tests.boot.scenarios import ScenarioRunner, VethRobotServer
from tests.support.commands import WALDO_COMMAND

CHECKOUT = Path(__file__).parents[2]
PYTHON_VERSION_BY_CODENAME = {"bookworm": "3.11", "trixie": "3.13"}
# The code that each upgrade bundle executes when `waldo run` is imported.
UPGRADE_PATCHES = {
    "working": "",
    "crashing": "raise SystemExit(1)",
    "hanging": "__import__('signal').pause()",
}


@click.command(help=__doc__)
@click.argument("work_directory", type=click.Path(path_type=Path, resolve_path=True))
@click.option(
    "--release", "codename", type=click.Choice(PYTHON_VERSION_BY_CODENAME), default="bookworm"
)
@click.option(
    "--network", "network_manager", type=click.Choice(NETWORK_MANAGER_PACKAGES), default="networkd"
)
@click.option("--debian-mirror", help="Install Python from the bundle, not in the image.")
@click.option("--no-upgrades", is_flag=True, help="Skip the upgrade scenarios, the slowest part.")
@click.option("--isolated", is_flag=True, hidden=True)
def main(work_directory, codename, network_manager, debian_mirror, no_upgrades, isolated):
    rootfs = work_directory / f"{codename}-{network_manager}{'-bare' if debian_mirror else ''}"
    if isolated:
        sys.exit(run_scenarios(rootfs, work_directory, network_manager, not no_upgrades))
    work_directory.mkdir(exist_ok=True)
    python_packages = [] if debian_mirror else ["python3"]
    build_rootfs(rootfs, codename, [NETWORK_MANAGER_PACKAGES[network_manager], *python_packages])
    bundle_command = [
        *(*WALDO_COMMAND, "bundle", "--overwrite", "--arch", platform.machine()),
        *("--python", PYTHON_VERSION_BY_CODENAME[codename]),
    ]
    mirror_arguments = ["--debian-mirror", debian_mirror] if debian_mirror else []
    run_command(*bundle_command, *mirror_arguments, "--out", work_directory / "first.run")
    for name, code in {} if no_upgrades else UPGRADE_PATCHES.items():
        patched_checkout = copy_patched_checkout(work_directory / "copy", code)
        run_command(*bundle_command, "--out", work_directory / f"{name}.run", cwd=patched_checkout)
    isolated_command = [sys.executable, "-m", "tests.boot", *sys.argv[1:], "--isolated"]
    os.execvp("unshare", ["unshare", "--net", "--mount", *isolated_command])


def copy_patched_checkout(destination, appended_code):
    shutil.rmtree(destination, ignore_errors=True)
    for name in ("pipeline", "deploy"):
        shutil.copytree(CHECKOUT / name, destination / name)
    shutil.copy(CHECKOUT / "constraints.txt", destination)
    with (destination / "pipeline/cli/run.py").open("a") as file:
        file.write(f"\n{appended_code}\n")
    return destination


def run_scenarios(rootfs, work_directory, network_manager, include_upgrades):
    """Run every scenario, print the timings, and return whether any exceeded its limit."""
    run_command("mount", "-t", "tmpfs", "run", "/run")
    # Recent systemd versions require cgroup v2.
    run_command("mount", "-t", "cgroup2", "cgroup2", "/sys/fs/cgroup")
    run_command("ip", "link", "set", "lo", "up")
    # The robot's address must outlive the veth pair, which every power cut deletes.
    run_command("ip", "address", "add", f"{HOST_ADDRESS}/32", "dev", "lo")
    container = Container(rootfs, work_directory, network_manager)
    with VethRobotServer() as robot:
        runner = ScenarioRunner(container, robot, work_directory)
        try:
            runner.check_first_install(work_directory / "first.run")
            runner.check_config_upload()
            runner.check_crash_recovery()
            runner.check_service_start()
            if include_upgrades:
                runner.check_upgrades(*(work_directory / f"{name}.run" for name in UPGRADE_PATCHES))
            runner.check_disk_faults()
            runner.check_uninstall()
        except Exception:
            print(container.run_script("journalctl --lines 40 --no-pager"))
            raise
        finally:
            container.cut_power()
    print("\n| event | seconds to results | limit |\n| --- | --- | --- |")
    for event, (duration_s, limit_s) in runner.timings.items():
        print(f"| {event} | {duration_s:.1f} | {limit_s or ''} |")
    return any(limit_s and duration_s > limit_s for duration_s, limit_s in runner.timings.values())


main()
