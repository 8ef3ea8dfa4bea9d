"""Encoders from a model hub on loopback, which fails in chosen places."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mscgl.base.errors import InputError
from mscgl.graphs.encoders.features import EncoderSettings, source_for

COMMIT = "c" * 40
MODULES = [{"type": "Pooling", "path": "1_Pooling"}, {"type": "Normalize", "path": "2_Normalize"}]
PLAIN = {"config.json": {}, "model.safetensors": {}, "tokenizer.json": {}}
POOLED = PLAIN | {"modules.json": MODULES, "1_Pooling/config.json": {"pooling_mode_cls_token": True}}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = self.path.partition("?")[0], self.server.files
        name = path.partition(f"/resolve/{COMMIT}/")[2]
        self.server.asked.append(path)
        if "/tree/" in path:
            sizes = {name: len(json.dumps(content)) for name, content in files.items()}
            content = [
                {"type": "file", "path": name, "size": size, "oid": "0"} for name, size in sizes.items()
            ]
        else:
            content = files.get(name) if name else {"id": "shop/bert", "sha": COMMIT}
        body = json.dumps(content).encode()
        failing = self.server.failing and self.server.failing in path
        self.send_response(403 if failing else 404 if content is None else 200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.failing, server.asked = POOLED, None, []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(
            "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE",
            f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}",
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def usage():
    source = source_for("text", EncoderSettings(text=f"shop/bert@{COMMIT}"))
    return source.pooling, source.layers


@pytest.mark.parametrize("failing", ["/tree/", "modules.json", "tokenizer.json", "1_Pooling"])
def test_a_failing_hub_is_never_taken_for_an_absent_file(hub, failing):
    hub.failing = failing
    for _ in ("fresh", "with what the first try left"):
        with pytest.raises(InputError, match="model hub"):
            usage()
    hub.failing = None
    assert usage() == ("cls", ("normalize",))


def test_what_another_program_fetched_is_completed_and_not_guessed_at(hub, tmp_path):
    folder = tmp_path / "models--shop--bert/snapshots" / COMMIT
    folder.mkdir(parents=True)
    for name in PLAIN:
        (folder / name).write_text("{}")
    hub.failing = "/"
    with pytest.raises(InputError, match=r"could not be asked for modules\.json"):
        usage()
    hub.failing = None
    assert usage() == ("cls", ("normalize",))


@pytest.mark.parametrize(("files", "expected"), [(PLAIN, ("mean", ())), (POOLED, ("cls", ("normalize",)))])
def test_once_downloaded_it_asks_nothing_even_about_files_that_it_lacks(hub, files, expected):
    hub.files = files
    assert usage() == expected
    hub.asked.clear()
    assert (usage(), hub.asked) == (expected, [])
