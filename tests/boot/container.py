"""A disposable Debian system: an ext4 disk image that systemd-nspawn boots."""

import fcntl
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import psutil

from tests.support.commands import wait_until

# Documentation addresses (TEST-NET-1), on a veth pair with no other route.
HOST_ADDRESS, INITIAL_ADDRESS, STATIC_ADDRESS = "192.0.2.1", "192.0.2.2", "192.0.2.11"
USER_NAME, SUDO_PASSWORD = "student", "raspberry"
NETWORK_MANAGER_PACKAGES = {
    "networkd": "dbus",
    "networkmanager": "network-manager",
    "ifupdown": "ifupdown",
}
_HOST_INTERFACE = "veth-host"
_EXT4_IOC_SHUTDOWN, _EXT4_GOING_FLAGS_NOLOGFLUSH = 0x8004587D, 2


def run_command(*arguments, **options):
    command = [str(argument) for argument in arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build_rootfs(rootfs, codename, extra_packages):
    """Create a minimal root file system that boots and accepts SSH logins, unless it exists."""
    if not rootfs.exists():
        packages = ",".join(["systemd-sysv", "dbus", "openssh-server", "sudo", *extra_packages])
        run_command("mmdebstrap", "--variant=minbase", f"--include={packages}", codename, rootfs)


class Container:
    """A simulated coprocessor. Use it only inside private network and mount namespaces."""

    def __init__(self, rootfs, work_directory, network_manager):
        self.address = INITIAL_ADDRESS
        self._image_path = work_directory / "disk.img"
        self._mount_point = work_directory / "disk"
        self._key_path = work_directory / "key"
        self._log_path = work_directory / "console.log"
        self._process = None
        for path in (self._image_path, self._key_path):
            path.unlink(missing_ok=True)
        self._mount_point.mkdir(exist_ok=True)
        run_command("mkfs.ext4", "-q", "-d", rootfs, self._image_path, "6G")
        run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self._key_path)
        run_command("mount", "-o", "loop", self._image_path, self._mount_point)
        self._run_in_chroot("useradd", "-m", "-G", "sudo", "-s", "/bin/bash", USER_NAME)
        self._run_in_chroot("chpasswd", input=f"{USER_NAME}:{SUDO_PASSWORD}")
        public_key = self._key_path.with_suffix(".pub").read_text()
        self._write_file(f"/home/{USER_NAME}/.ssh/authorized_keys", public_key)
        self._write_file("/etc/hosts", f"127.0.0.1 localhost {self._mount_point.name}\n")
        self._write_file("/etc/hostname", self._mount_point.name)
        self._write_file("/etc/resolv.conf", "")
        self._configure_network(network_manager)
        run_command("umount", self._mount_point)

    def _configure_network(self, network_manager):
        if network_manager == "networkd":
            text = f"[Match]\nName=eth0\n[Network]\nAddress={INITIAL_ADDRESS}/24\n"
            self._write_file("/etc/systemd/network/50-wired.network", text)
            self._run_in_chroot("systemctl", "--quiet", "enable", "systemd-networkd")
        elif network_manager == "ifupdown":
            text = f"auto eth0\niface eth0 inet static\n  address {INITIAL_ADDRESS}/24\n"
            self._write_file("/etc/network/interfaces.d/wired", text)
        else:
            text = "[connection]\nid=wired\ntype=ethernet\ninterface-name=eth0\n"
            text += f"[ipv4]\nmethod=manual\naddress1={INITIAL_ADDRESS}/24\n"
            self._write_file("/etc/NetworkManager/system-connections/wired", text).chmod(0o600)

    def _run_in_chroot(self, *arguments, **options):
        run_command("chroot", self._mount_point, *arguments, **options)

    def _write_file(self, container_path, text):
        path = self._mount_point / container_path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(text)
        return path

    def power_on(self, read_only=False):
        run_command("mount", "-o", "loop", self._image_path, self._mount_point)
        if read_only:
            run_command("mount", "-o", "remount,ro", self._mount_point)
        command = [
            *(shutil.which("systemd-nspawn"), "--quiet", "--boot"),
            f"--directory={self._mount_point}",
            *("--register=no", "--keep-unit", "--console=passive", "--resolv-conf=off"),
            *("--timezone=off", "--link-journal=no"),
            f"--network-veth-extra={_HOST_INTERFACE}:eth0",
        ]
        with self._log_path.open("a") as log:
            self._process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_until(lambda: _HOST_INTERFACE in psutil.net_if_stats())
        run_command("ip", "address", "add", f"{HOST_ADDRESS}/24", "dev", _HOST_INTERFACE)
        run_command("ip", "link", "set", _HOST_INTERFACE, "up")

    def cut_power(self):
        """Simulate a power cut: discard unflushed writes, and kill the container."""
        if self._process is None:
            return
        assert self._mount_point.is_mount(), "the ioctl would shut down the host's file system"
        descriptor = os.open(self._mount_point, os.O_RDONLY)
        fcntl.ioctl(descriptor, _EXT4_IOC_SHUTDOWN, struct.pack("I", _EXT4_GOING_FLAGS_NOLOGFLUSH))
        os.close(descriptor)
        for init_process in self._process.children():
            init_process.send_signal(signal.SIGKILL)
        self._process.wait()
        self._process = None
        run_command("umount", self._mount_point)
        wait_until(lambda: _HOST_INTERFACE not in psutil.net_if_stats())

    def cycle_power(self, read_only=False):
        self.cut_power()
        self.power_on(read_only)

    def run_script(self, script):
        """Run a shell script as root inside the container, and return its output."""
        init_pid = self._process.children()[0].pid
        environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        command = shutil.which("nsenter"), "--all", "--target", init_pid, "sh", "-ec", script
        return run_command(*command, env=environment, stdin=subprocess.DEVNULL).strip()

    def make_ssh_arguments(self):
        known_hosts_path = Path(f"{self._key_path}.known")
        known_hosts_path.unlink(missing_ok=True)
        options = (
            f"IdentityFile={self._key_path}",
            f"UserKnownHostsFile={known_hosts_path}",
            "LogLevel=ERROR",
            "StrictHostKeyChecking=accept-new",
        )
        return [f"{USER_NAME}@{self.address}", *(f"-o{option}" for option in options)]
