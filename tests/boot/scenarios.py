"""Installer and service scenarios, from the first installation to the uninstallation."""

import os
import pty
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial

import tomlkit

from pipeline.system.clock import get_time_us
from tests.boot.container import HOST_ADDRESS, STATIC_ADDRESS, SUDO_PASSWORD, run_command
from tests.support.commands import WALDO_COMMAND, run_waldo, wait_until
from tests.support.robot import RobotServer
from tests.support.scenes import write_dataset

CONFIG_PATH = "/var/lib/waldo/waldo.toml"
MAX_RECOVERY_S = 10
MAX_START_S = 3
PROMPT_RESPONSES = {
    "password for student": SUDO_PASSWORD,
    "Bluetooth off": "y",
    "Field of view in degrees": "",
    "Choose a password": "where is he",
    "Again": "where is he",
}


class VethRobotServer(RobotServer):
    """A NetworkTables server that listens on the host's end of the veth pair."""

    def start(self):
        self.instance.startServer("", HOST_ADDRESS, 0, self.port)


class ScenarioRunner:
    """Each `check_` method starts from the state that the previous one left."""

    def __init__(self, container, robot, work_directory):
        self.container, self.robot, self.work_directory = container, robot, work_directory
        self.timings = {}
        """(duration_s, limit_s or None) by event."""

    def run_deploy(self, *arguments, expected_status=0, until_output=None):
        """Run `waldo deploy` on a pseudo-terminal, answer its prompts, and return its output.

        With `until_output`, return the running process as soon as it prints that text.
        """
        wait_until(lambda: self.is_port_open(22))
        master_fd, slave_fd = pty.openpty()
        ssh_arguments = self.container.make_ssh_arguments()
        command = [*WALDO_COMMAND, "deploy", *ssh_arguments, *map(str, arguments)]
        process = subprocess.Popen(command, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd)
        os.close(slave_fd)
        output, responses = "", dict(PROMPT_RESPONSES)
        with suppress(OSError):  # A pseudo-terminal signals end of file with EIO.
            while not (until_output and until_output in output):
                text = os.read(master_fd, 4096).decode(errors="replace")
                print(text, end="", flush=True)
                output += text
                for prompt in [prompt for prompt in responses if prompt in output]:
                    os.write(master_fd, f"{responses.pop(prompt)}\n".encode())
        if until_output:
            return process
        assert process.wait() == expected_status
        return output

    def is_port_open(self, port):
        with suppress(OSError), socket.create_connection((self.container.address, port), 1):
            return True
        return False

    def measure_recovery(self, event, inject_fault, limit_s=MAX_RECOVERY_S):
        """Record the time from `inject_fault` to a new process's first result with targets."""
        print(f"--- {event}", flush=True)
        # A new process takes seconds to reach this sequence number, so a lower one identifies it.
        last_sequence = self.robot.wait_for_result(lambda result: result.sequence > 120).sequence
        start_s, start_us = time.monotonic(), get_time_us()
        inject_fault()
        self.robot.wait_for_result(
            lambda result: (
                result.targets and result.time_us > start_us and result.sequence < last_sequence
            ),
            timeout_s=900,
        )
        duration_s = time.monotonic() - start_s
        self.timings[event] = duration_s, limit_s
        print(f"    results after {duration_s:.2f} s", flush=True)

    def get_current_release(self):
        return self.container.run_script("readlink /opt/waldo/current")

    def list_recordings(self):
        return set(self.container.run_script("ls /var/lib/waldo/recordings").splitlines())

    def check_first_install(self, bundle_path):
        run_script, server = self.container.run_script, f"{HOST_ADDRESS}:{self.robot.port}"
        self.container.power_on()
        self.run_deploy("--bundle", bundle_path, "--server", server, "--address", STATIC_ADDRESS)
        assert self.robot.wait_for_alert("/dev/video0 is not plugged in")
        restart_count = run_script("systemctl show -P NRestarts waldo")
        assert restart_count == "0", "a missing camera must not trigger the watchdog"
        assert run_script("stat -c %U /proc/$(systemctl show -P MainPID waldo)") == "waldo"
        assert self.is_port_open(5800)
        print(run_script("systemd-analyze security waldo | tail -n 1"))

    def check_config_upload(self):
        detectors = "blob", "edge", "bar", "color", "apriltag"
        document = {
            "camera": [{"name": "front", "source": "demo", "fov_deg": 70}],
            "pipeline": [{"name": detector, "detector": detector} for detector in detectors],
            "recording": {"when": "always", "budget_mb_per_s": 0.2, "min_free_gb": 0.1},
        }
        config_path = self.work_directory / "waldo.toml"
        model_path = self.work_directory / "pieces.onnx"
        if not model_path.exists():
            write_dataset(self.work_directory / "pieces")
            run_waldo("train", self.work_directory / "pieces", "--out", model_path, "--steps", 20)
        document["pipeline"].append(
            {"name": "pieces", "detector": "network", "model": model_path.name}
        )
        config_path.write_text(tomlkit.dumps(document))
        assert "has this version already" in self.run_deploy("--config", config_path)
        for index in reversed(range(len(document["pipeline"]))):
            self.robot.set_value("/waldo/front/pipeline", index)
            self.robot.wait_for_result(lambda result, index=index: result.pipeline == index)
        assert not self.robot.get_value("/waldo/front/alerts/errors")
        self.container.run_script(f"sed -i 's/^fov_deg.*/fov_deg = 68/' {CONFIG_PATH}; sync")
        output = self.run_deploy("--config", config_path, expected_status=2)
        assert "camera[front].fov_deg is 68.0 on the robot, and 70.0 in your config" in output
        assert "fov_deg = 68" in self.container.run_script(f"cat {CONFIG_PATH}")

    def check_crash_recovery(self):
        run_script = self.container.run_script
        for signal_name, event in (("KILL", "killed"), ("STOP", "frozen")):
            script = f"kill -{signal_name} $(systemctl show -P MainPID waldo)"
            self.measure_recovery(event, partial(run_script, script))
        self.container.address = STATIC_ADDRESS
        self.measure_recovery("power cut, including the boot", self.container.cycle_power, None)
        wait_until(lambda: self.is_port_open(5800))
        boot_count = run_script("journalctl --list-boots --quiet | wc -l")
        assert boot_count != "1", "the journal must persist across a power cut"

    def check_service_start(self):
        run_script, durations_s = self.container.run_script, []
        for _ in range(5):
            run_script("systemctl stop waldo")
            time.sleep(1)  # Lets results that are in transit arrive, so that they are discarded.
            self.robot.read_results()
            start_s = time.monotonic()
            run_script("systemctl start --no-block waldo")
            self.robot.wait_for_result()
            durations_s.append(time.monotonic() - start_s)
        self.timings["service start, minimum of 5"] = min(durations_s), MAX_START_S
        assert not run_script("find /var/cache/waldo -name '*.nbc'"), "nothing may compile at boot"
        print(run_script("waldo doctor 2>&1 || true"))

    def check_disk_faults(self):
        run_script, cycle_power = self.container.run_script, self.container.cycle_power
        self.measure_recovery("boot, read-only disk", partial(cycle_power, read_only=True), None)
        self.measure_recovery("boot, writable disk", cycle_power, None)
        script = "rm /var/lib/waldo/pieces.onnx; systemctl restart waldo"
        self.measure_recovery("missing model", partial(run_script, script))
        assert self.robot.wait_for_alert("pipeline pieces is disabled")
        script = "find /opt/waldo -name '*.nbc' -exec truncate -s 99 {} +; systemctl restart waldo"
        self.measure_recovery("corrupt numba cache", partial(run_script, script), None)

    def check_upgrades(self, working_bundle, crashing_bundle, hanging_bundle):
        run_script, old_release = self.container.run_script, self.get_current_release()
        assert "failed to start" in self.run_deploy("--bundle", crashing_bundle, expected_status=2)
        self.robot.wait_for_result()
        assert self.get_current_release() == old_release

        process = self.run_deploy("--bundle", hanging_bundle, until_output="Testing the new")
        wait_until(lambda: run_script("systemctl show -P ActiveState waldo") == "activating")
        self.container.cycle_power()
        run_command("kill", "--", process.pid)
        self.robot.wait_for_result()
        assert self.get_current_release() == old_release

        print_settings_script = f"cat {CONFIG_PATH} /etc/waldo/password.json"
        settings, recordings = run_script(print_settings_script), self.list_recordings()
        self.run_deploy("--bundle", working_bundle)
        self.measure_recovery("power cut right after an upgrade", self.container.cycle_power, None)
        assert self.get_current_release() != old_release
        assert run_script("ls -d /opt/waldo/releases/*") == self.get_current_release()
        assert run_script(print_settings_script) == settings
        assert set() < recordings <= self.list_recordings()

    def check_uninstall(self):
        run_script, installer = self.container.run_script, "/opt/waldo/current/deploy/install.sh"
        run_script(f"cp -r $(dirname {installer}) /root/; bash {installer} --uninstall")
        assert not self.is_port_open(5800)
        assert self.list_recordings()
        run_script("bash /root/deploy/install.sh --purge")
        assert not run_script("find /etc /opt /usr /var/lib /var/cache -iname '*waldo*'")
