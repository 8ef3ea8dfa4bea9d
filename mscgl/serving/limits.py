"""What one client may ask of the server's memory and time."""

from mscgl.base.files import MIB

BYTES = 16 * MIB
ROWS = 1000
COLUMNS = 500
EXPLAINED = 100
SUGGESTIONS = 100
PIXELS = 128_000_000
"""Of all a request's pictures, at the size that they are decoded in."""

CONNECTIONS = 256
SMALL_BYTES = MIB // 4
LARGE_BODIES = 4
"""Bodies past `SMALL_BYTES` that are held at once. The others wait, unread."""

HEADER_SECONDS = 10
BODY_SECONDS = 30
REQUEST_SECONDS = 120
"""From the headers to the reply, with any wait for other requests."""
IDLE_SECONDS = 75
"""Longer than the 60 that proxies keep a connection for, so that they are the ones to close it."""
STOP_SECONDS = 5
