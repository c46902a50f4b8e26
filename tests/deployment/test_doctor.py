import socket
import sys

import pytest

from pipeline.config.loader import read_config
from pipeline.deployment.doctor import cameras, machine, network
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.sources.synthetic import DemoScene
from tests.support.camera import MjpegCamera
from tests.support.commands import find_free_port, run_waldo
from tests.support.robot import write_config


def list_problems(findings):
    return [f"{finding.text}: {finding.fix}" for finding in findings if finding.fix]


def test_doctor_reports_camera_connection_clock_ports_disk_and_pipelines(tmp_path, robot):
    pipelines = [
        {"name": "ball", "detector": "blob"},
        {"name": "missing", "detector": "network", "model": "missing.onnx"},
    ]
    with MjpegCamera([DemoScene(320, 200).render_jpeg(0)]) as webcam:
        camera_tables = [
            {"source": webcam.url, "fov_deg": 70},
            {"name": "slow", "source": "demo", "fps": 1000, "width": 3200, "height": 2000},
        ]
        path = write_config(tmp_path, robot.get_settings(), camera_tables, pipelines)
        with socket.create_server(("127.0.0.1", read_config(path).web.port)):
            lines = run_waldo("doctor", "--config", path, expected_status=1).stderr.splitlines()
    for text in (
        "- camera front sends 320x200 frames",
        "- connected to the robot with NT4",
        "3 clock syncs agree to",
        "! the web page cannot listen",
        "which the field blocks",
        "recordings",
        "- camera front, on a captured frame of 320x200",
        "- pipeline ball takes",
        "fix: to sustain 1000 fps",
        "! pipeline missing is disabled",
    ):
        assert any(text in line for line in lines), (text, lines)
    problem_indices = [index for index, line in enumerate(lines) if line.startswith("  !")]
    assert all(lines[index + 1].lstrip().startswith("fix: ") for index in problem_indices)
    assert lines[-1] == f"Problems: {len(problem_indices)}"


def test_unreachable_server_and_missing_clock_sync_are_list_problems(robot):
    (unreachable_problem,) = list_problems(
        network.check_connection(NetworkTablesSettings(server="127.0.0.1", port=find_free_port()))
    )
    assert "switch the robot on" in unreachable_problem
    (nt3_problem,) = list_problems(
        network.check_connection(NetworkTablesSettings.parse(robot.get_settings("nt3")))
    )
    assert "no clock sync" in nt3_problem
    assert "set team" in list_problems(network.check_connection(NetworkTablesSettings()))[0]


def test_address_outside_the_team_subnet_gets_a_suggested_address():
    settings = NetworkTablesSettings(team=1202)
    assert not network.check_subnet(settings, ["192.0.2.5", "10.12.2.40"]).fix
    assert "--address 10.12.2.11" in network.check_subnet(settings, ["10.12.20.4"]).fix


@pytest.mark.parametrize(
    ("temperature_millidegrees", "alarm", "blocked", "expected"),
    [
        (45_000, 0, 1, []),
        (84_000, 0, 1, ["84 C"]),
        (45_000, 1, 1, ["5.1 V"]),
        (45_000, 0, 0, ["radios are on: wlan"]),
    ],
)
def test_temperature_undervoltage_and_radios_are_read_from_sysfs(
    tmp_path, temperature_millidegrees, alarm, blocked, expected
):
    files = {
        "thermal/thermal_zone0/temp": temperature_millidegrees,
        "hwmon/hwmon0/name": "cpu_thermal",
        "hwmon/hwmon1/name": "rpi_volt",
        "hwmon/hwmon1/in0_lcrit_alarm": alarm,
        "rfkill/rfkill0/type": "wlan",
        "rfkill/rfkill0/soft": blocked,
        "rfkill/rfkill0/hard": 0,
    }
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    findings = list(machine.check_hardware(tmp_path))
    assert len(findings) == 3
    assert all(
        text in problem for text, problem in zip(expected, list_problems(findings), strict=True)
    )


@pytest.mark.parametrize(
    ("recording", "text"),
    [
        ({"directory": "usb/matches"}, "plug that disk in"),
        ({"min_free_gb": 99_999}, "too little"),
    ],
)
def test_disk_without_space_for_a_match_is_a_problem(tmp_path, recording, text):
    config = read_config(write_config(tmp_path, {}, [{"source": "demo"}], recording=recording))
    assert text in list_problems(machine.check_disk(config))[0]


def test_failed_restarted_or_disabled_service_is_a_problem():
    healthy_state = {"ActiveState": "active", "NRestarts": "0", "UnitFileState": "enabled"}
    assert not list_problems(machine.check_service(healthy_state))
    for change in ({"ActiveState": "failed"}, {"NRestarts": "3"}, {"UnitFileState": "disabled"}):
        assert len(list_problems(machine.check_service(healthy_state | change))) == 1


def test_camera_description_lists_frame_rates_and_controls():
    modes = [("YUYV", 640, 480, 30), ("MJPEG", 1280, 800, 120), ("MJPEG", 1280, 800, 30)]
    finding = cameras.describe_camera(0, "OV9281", modes, [("Gain", 128, 0, 255)])
    assert (finding.text, *finding.details) == (
        'source = "0" is OV9281',
        "MJPEG 1280x800 at 30, 120 fps",
        "YUYV 640x480 at 30 fps",
        "Gain = 128 (0 to 255)",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="/dev/v4l/by-path exists only on Linux")
def test_unresponsive_device_and_csi_port_are_reported(tmp_path):
    (tmp_path / "platform-usb-0:1:1.0-video-index0").touch()
    (tmp_path / "video0").mkdir()
    (tmp_path / "video0/name").write_text("rp1-cfe-csi2_ch0\n")
    unresponsive_finding, csi_finding = cameras.list_connected_cameras(tmp_path, tmp_path)
    assert "does not respond" in unresponsive_finding.text
    assert "ribbon" in csi_finding.text


def test_tag_camera_without_calibration_is_a_problem_only_with_a_layout(tmp_path):
    camera_tables = [{"source": "demo", "fov_deg": 70, "concurrent_pipelines": ["tags"]}]
    pipelines = [{"name": "ball", "detector": "blob"}, {"name": "tags", "detector": "apriltag"}]
    for field, expected_count in (({}, 0), ({"layout": "2024-crescendo"}, 1)):
        config = read_config(write_config(tmp_path, {}, camera_tables, pipelines, field=field))
        problems = list_problems(cameras.check_camera_settings(config.cameras[0], config))
        assert len(problems) == expected_count
        assert all("no calibration, so it gives no robot pose" in each for each in problems)
