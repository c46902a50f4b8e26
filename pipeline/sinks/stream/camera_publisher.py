"""The `/CameraPublisher` topics, through which dashboards discover a stream."""

import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, ip_address

import psutil

from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.sinks.networktables.status import TopicValue
from pipeline.system.sockets import format_http_url


def list_stream_hosts(listen_host: str, networktables: NetworkTablesSettings) -> list[str]:
    """Return the hosts at which a dashboard may reach this machine, most likely first."""
    if listen_host not in ("0.0.0.0", "::"):
        return [listen_host]
    interfaces = psutil.net_if_addrs().values()
    local_addresses = [
        entry.address
        for interface in interfaces
        for entry in interface
        if entry.family == socket.AF_INET
    ]
    hostname = socket.gethostname().partition(".")[0]
    return [*sort_by_robot_proximity(local_addresses, networktables), f"{hostname}.local"]


def sort_by_robot_proximity(
    addresses: Iterable[str], networktables: NetworkTablesSettings
) -> list[str]:
    """Sort IPv4 addresses by longest prefix shared with the robot's. Loopback is the fallback."""
    try:
        robot_address = IPv4Address(networktables.addresses[0][0])
    except (IndexError, ValueError):
        robot_address = IPv4Address("10.0.0.2")  # Every robot's network starts with 10.
    reachable = [address for address in addresses if not ip_address(address).is_loopback]
    reachable.sort(key=lambda address: int(IPv4Address(address)) ^ int(robot_address))
    return reachable or ["127.0.0.1"]


def make_stream_topic_values(
    camera_name: str, hosts: list[str], port: int, mode: str
) -> dict[str, TopicValue]:
    """Return the topic values that describe one stream."""
    return {
        "streams": [f"mjpg:{format_http_url(host, port)}/?action=stream" for host in hosts],
        "source": "cv:",
        "description": f"Waldo camera {camera_name}",
        # Dashboards hide a disconnected stream, so it stays connected to show "NO CAMERA".
        "connected": bool(hosts),
        "mode": mode,
        "modes": [mode],
    }
