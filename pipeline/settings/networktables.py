"""`[networktables]`: the connection to the robot."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pipeline.settings.base import Settings
from pipeline.settings.camera import Port


def _check_host(server: str) -> str:
    server = server.strip()
    if not server or server.count(":") == 1 or not all(c.isalnum() or c in ".-_:" for c in server):
        raise ValueError(f"{server!r} is not a bare host name or address; a port goes in `port`")
    return server


class NetworkTablesSettings(Settings):
    """The robot's NetworkTables server. Without `team` or `server`, Waldo does not connect."""

    team: Annotated[int, Field(ge=1, le=25599)] | None = None
    """The team number, which determines the controller's addresses."""
    server: Annotated[str, AfterValidator(_check_host)] | None = None
    """A host to use instead, such as "127.0.0.1" for a simulated robot."""
    port: Port | None = None
    """The server's port. By default, 5810 for NT4, and 1735 for NT3."""
    protocol: Literal["nt4", "nt3"] = "nt4"
    """NT3 is for old robot code. It has no capture times, and 2027 controllers lack it."""
    wpilib_year: Annotated[int, Field(ge=2026, le=2027)] | None = None
    """The year of the PhotonLib and Limelight formats. By default, the controller's."""

    @model_validator(mode="after")
    def _check_team_or_server(self) -> Self:
        if self.team is not None and self.server is not None:
            raise ValueError("give team or server, not both")
        return self

    @classmethod
    def from_address(cls, address: str) -> Self:
        """Return the settings for `HOST` or `HOST:PORT`."""
        host, _, port = address.partition(":") if address.count(":") == 1 else (address, "", "")
        return cls.parse({"server": host, "port": port or None})

    @property
    def addresses(self) -> list[tuple[str, int]]:
        """Every host and port at which to look for the server."""
        port = self.port or (5810 if self.protocol == "nt4" else 1735)
        if self.team is None:
            return [(self.server, port)] if self.server else []
        radio_host = f"10.{self.team // 100}.{self.team % 100}.2"
        roborio_hosts = ["172.22.11.2", f"roboRIO-{self.team}-FRC.local"]
        systemcore_hosts = ["172.26.0.1", "172.27.0.1", "172.30.0.1"]
        return [(host, port) for host in (radio_host, *roborio_hosts, *systemcore_hosts)]
