"""Check the NetworkTables connection, clock synchronization, IP addresses and ports."""

import ipaddress
import socket
import time
from collections.abc import Callable, Iterator

import psutil

from pipeline.config.root import Config
from pipeline.deployment.doctor import Finding
from pipeline.networktables.factory import create_nt_client
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.system.alerts import AlertRegistry
from pipeline.system.sockets import open_listener

_RESPONSE_TIMEOUT_S = 3.0
_FIELD_ALLOWED_PORTS = (*range(1180, 1191), *range(5800, 5811))
_CLOCK_SYNC_COUNT = 3
_MAX_CLOCK_SPREAD_MS = 2.0


def check_connection(settings: NetworkTablesSettings) -> Iterator[Finding]:
    """Connect to the server, and estimate the clock synchronization error.

    NT4 measures the clock offset once per connection, so the spread of the offsets over several
    connections estimates its error.
    """
    if not settings.addresses:
        fix = "set team in the config's [networktables]"
        yield Finding("no NetworkTables server is configured", fix)
        return
    host, port = settings.addresses[0]
    connection_count = _CLOCK_SYNC_COUNT if settings.protocol == "nt4" else 1
    offsets_us = []
    for _ in range(connection_count):
        connected, offset_us = _probe_server(settings)
        if not connected:
            fix = "switch the robot on, and check its cable, its program and [networktables]"
            yield Finding(f"no NetworkTables server answers at {host}:{port}", fix)
            return
        if offset_us is not None:
            offsets_us.append(offset_us)
    yield Finding(f"connected to the robot with {settings.protocol.upper()}")
    if len(offsets_us) < connection_count:
        fix = 'use protocol = "nt4", with a robot program from 2023 or later'
        yield Finding("there is no clock sync, so capture times are estimates", fix)
        return
    spread_ms = (max(offsets_us) - min(offsets_us)) / 1000
    fix = "use a wired connection, and reduce the load on the network and the robot controller"
    text = f"{connection_count} clock syncs agree to {spread_ms:.2f} ms"
    yield Finding(text, fix if spread_ms > _MAX_CLOCK_SPREAD_MS else None)


def _probe_server(settings: NetworkTablesSettings) -> tuple[bool, int | None]:
    """Return whether a connection succeeded, and the robot's clock offset in microseconds."""
    client = create_nt_client(settings, "waldo-doctor")
    try:
        connected = _wait_until(client.is_connected)
        if connected and settings.protocol == "nt4":
            _wait_until(lambda: client.get_robot_offset_us() is not None)
        return connected, client.get_robot_offset_us()
    finally:
        client.close()


def _wait_until(condition: Callable[[], bool]) -> bool:
    deadline_s = time.monotonic() + _RESPONSE_TIMEOUT_S
    while not condition() and time.monotonic() < deadline_s:
        time.sleep(0.01)
    return condition()


def list_local_addresses() -> list[str]:
    """Return this machine's non-loopback IPv4 addresses."""
    entries = (entry for interface in psutil.net_if_addrs().values() for entry in interface)
    addresses = (entry.address for entry in entries if entry.family == socket.AF_INET)
    return [address for address in addresses if not ipaddress.ip_address(address).is_loopback]


def check_subnet(settings: NetworkTablesSettings, local_addresses: list[str]) -> Finding:
    """Check that one of `local_addresses` is in the team's subnet, 10.TE.AM.0/24."""
    text = f"this machine's addresses: {', '.join(local_addresses) or 'none'}"
    prefix = settings.addresses[0][0].removesuffix("2") if settings.team else ""
    if not prefix or any(address.startswith(prefix) for address in local_addresses):
        return Finding(text)
    fix = f"plug it into the robot's radio or switch, or deploy with --address {prefix}11"
    return Finding(f"{text}, and none is in the team's subnet", fix)


def check_ports(config: Config, service_active: bool) -> Iterator[Finding]:
    """Check that the web and stream ports are free, and that the field's firewall allows them.

    An active service has them bound, so in that case only the port numbers are checked.
    """
    host = config.web.host
    ports = {"the web page": config.web.port}
    for camera in config.cameras:
        ports[f"camera {camera.name}'s stream"] = config.get_stream_port(camera)
    for label, port in ports.items():
        listener = None if service_active else open_listener(host, port, label, AlertRegistry())
        if listener:
            listener.close()
        if not (service_active or listener):
            fix = "stop the program that uses it, such as PhotonVision, or change the port or host"
            yield Finding(f"{label} cannot listen on {host}:{port}", fix)
        elif port not in _FIELD_ALLOWED_PORTS:
            fix = "use a port from 1180 to 1190, or from 5800 to 5809"
            yield Finding(f"{label} is on port {port}, which the field blocks", fix)
        else:
            yield Finding(f"{label} is on {host}:{port}")
