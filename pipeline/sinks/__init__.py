"""Consumers of snapshots: NetworkTables publishers, the recorder and the MJPEG streams."""
