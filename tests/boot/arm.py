"""Run tests on an emulated Raspberry Pi 5, against Waldo as a bundle installs it.

    sudo python -m tests.boot.arm WORK_DIRECTORY [PYTEST_ARGUMENT...]

It needs mmdebstrap, qemu-user-static and Linux 6.7. It tests correctness, not speed.
"""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from pipeline.deployment.bundle import build_bundle
from pipeline.deployment.wheels import TargetPlatform, collect_wheels
from tests.boot.container import run_command

CHECKOUT = Path(__file__).parents[2]
PLATFORM = TargetPlatform("aarch64", "3.11")
DEFAULT_TEST_PATHS = [
    "tests/convolution",
    "tests/detectors",
    "tests/imaging",
    "tests/system/test_simd.py",
    "tests/sinks/networktables/test_publisher.py",
]
TEST_REQUIREMENTS = ["pytest", "pytest-timeout", "hypothesis", "opencv-python-headless", "scipy"]
# Omits python3-venv and libatomic1, which the installer must not need.
ROOTFS_PACKAGES = "python3,bash,dash,coreutils,mawk,libc-bin,libstdc++6,base-files"
# LLVM and ONNX Runtime read /proc/cpuinfo, and ONNX Runtime crashes on the host's.
CPUINFO_TEMPLATE = """\
processor\t: {}
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0b
CPU revision\t: 1

"""
# The emulator is registered only inside these namespaces.
CHROOT_SCRIPT = r"""
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
mount --rbind /dev "$0/dev"; mount --rbind /proc "$0/proc"; mount --rbind /sys "$0/sys"
mount --bind "$0/cpuinfo" "$0/proc/cpuinfo"
[ ! -d "$WALDO_DATA" ] || mount --bind -o ro "$WALDO_DATA" "$0/data"
ip link set lo up; ip address add 127.0.0.2/8 dev lo
exec chroot "$0" /usr/bin/env -i PATH=/usr/bin:/usr/sbin:/bin:/sbin HOME=/root WALDO_DATA=/data \
    QEMU_CPU=cortex-a76 NUMBA_CACHE_DIR=/numba-cache_directory /bin/bash -ec "$@"
"""
TEST_SCRIPT = """
source /bundle/deploy/system/board.sh; source /bundle/deploy/system/release.sh
[ -e /usr/bin/awk ] || ln -s mawk /usr/bin/awk; ldconfig
[ -e /waldo/release-id ] || install_from_bundle /bundle /waldo
pip="/waldo/bin/pip install --quiet --no-index --no-deps --no-compile --disable-pip-version-check"
$pip --force-reinstall /bundle/wheels/*/waldo*.whl
$pip /tools/*.whl
cd /checkout; exec /waldo/bin/python -m pytest --timeout 3000 "$@"
"""


def main(work_directory, pytest_arguments):
    rootfs, cache_directory = work_directory / "arm", work_directory / "wheels"
    if not rootfs.exists():
        options = "--variant=extract", "--architectures=arm64", f"--include={ROOTFS_PACKAGES}"
        run_command("mmdebstrap", *options, "bookworm", rootfs)
    for name in ("bundle", "tools", "checkout"):
        shutil.rmtree(rootfs / name, ignore_errors=True)
    for name in ("tools", "data"):
        (rootfs / name).mkdir(exist_ok=True)
    (rootfs / "cpuinfo").write_text("".join(map(CPUINFO_TEMPLATE.format, range(os.cpu_count()))))
    build_bundle(work_directory / "arm.run", PLATFORM, cache_directory, print)
    with (work_directory / "arm.run").open("rb") as bundle:
        while bundle.readline() != b"exit\n":
            pass
        with tarfile.open(fileobj=bundle, mode="r|") as archive:
            archive.extractall(rootfs / "bundle", filter="data")
    constraints = (CHECKOUT / "constraints.txt").read_text()
    for wheel in collect_wheels(TEST_REQUIREMENTS, constraints, PLATFORM, cache_directory, print):
        shutil.copy(wheel, rootfs / "tools")
    for name in ("tests", "benchmarks"):
        shutil.copytree(CHECKOUT / name, rootfs / "checkout" / name)
    shutil.copy(CHECKOUT / "pyproject.toml", rootfs / "checkout")
    os.environ.setdefault("WALDO_DATA", str(CHECKOUT.parent / "shared/data"))
    unshare_command = "unshare", "--map-root-user", "--mount", "--net"
    shell_command = "sh", "-ec", CHROOT_SCRIPT, rootfs, TEST_SCRIPT, "bash"
    pytest_arguments = pytest_arguments or DEFAULT_TEST_PATHS
    return subprocess.call([*unshare_command, *shell_command, *pytest_arguments])


sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
