import io
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from PIL import Image

from tests.streams import write_encoders


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    return write_encoders(tmp_path_factory.mktemp("encoders"))


class Shop(BaseHTTPRequestHandler):
    """Serves /grey/N.png, and one path for each way in which a download goes wrong."""

    def do_GET(self):
        server, kind = self.server, self.path.split("/")[1]
        server.requests[unquote(self.path)] += 1
        picture = io.BytesIO()
        shade = "".join(filter(str.isdigit, unquote(self.path))) or "0"
        Image.new("L", (8, 8), int(shade) % 256).save(picture, "PNG")
        body = b"<html>Sorry</html>" if kind == "page" else picture.getvalue()
        if kind == "together":
            server.meeting.wait(5)
        if kind == "gone" or (kind == "busy" and server.requests[self.path] == 1):
            self.send_error(404 if kind == "gone" else 503)
            return
        if kind == "wait" and server.requests[unquote(self.path)] == 1:
            self.send_response(429)
            self.send_header("Retry-After", unquote(self.path.split("/")[2]))
            self.end_headers()
            return
        if kind == "silent":
            time.sleep(0.8)
            return
        self.send_response(302 if kind in ("moved", "ftp") else 200)
        self.send_header(
            "Location", f"ftp://127.0.0.1:{server.server_port}/" if kind == "ftp" else "/grey/9.png"
        )
        if kind not in ("endless", "trickle"):
            self.send_header("Content-Length", str(len(body) + {"huge": 10**10, "cut": 9}.get(kind, 0)))
        self.end_headers()
        try:
            self.wfile.write(body)
            while kind in ("endless", "trickle"):
                self.wfile.write(bytes(65536 if kind == "endless" else 1))
                time.sleep(0 if kind == "endless" else 0.02)
        except OSError:
            pass

    def log_message(self, *arguments):
        pass


@pytest.fixture
def shop(monkeypatch):
    """A picture server on loopback, with its `url` and a count of its `requests`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.meeting = Counter(), threading.Barrier(4)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
