"""Selects the client implementation for the configured protocol."""

from pipeline.networktables.client import NtClient
from pipeline.settings.networktables import NetworkTablesSettings


def create_nt_client(settings: NetworkTablesSettings, client_name: str) -> NtClient:
    """Start a client, importing only the library of `settings.protocol`.

    Create one per camera, because a connection flushes at most once in 5 ms.
    """
    if settings.protocol == "nt3":
        from pipeline.networktables.nt3 import Nt3Client

        return Nt3Client(settings.addresses, client_name)
    from pipeline.networktables.nt4 import Nt4Client

    return Nt4Client(settings.addresses, client_name, settings.wpilib_year)
