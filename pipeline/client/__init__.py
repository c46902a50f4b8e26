"""The HTTP client of a coprocessor, and the protocol constants shared with the server."""
