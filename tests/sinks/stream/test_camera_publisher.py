import pytest

from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.sinks.stream.camera_publisher import sort_by_robot_proximity


@pytest.mark.parametrize(
    ("networktables", "expected_first"),
    [({"team": 1234}, "10.12.34.11"), ({"server": "192.168.1.2"}, "192.168.1.7"), ({}, "10.0.3.1")],
)
def test_the_address_on_the_robots_network_is_listed_first(networktables, expected_first):
    local_addresses = ["127.0.0.1", "169.254.3.3", "192.168.1.7", "10.0.3.1", "10.12.34.11"]
    addresses = sort_by_robot_proximity(local_addresses, NetworkTablesSettings(**networktables))
    assert addresses[0] == expected_first
    assert "127.0.0.1" not in addresses
