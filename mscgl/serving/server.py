"""`serve`: load a run, and listen."""

import os
import socket
from pathlib import Path

from mscgl.base.configuration import Overrides
from mscgl.base.errors import InputError, MscglError
from mscgl.base.problems import count, listed
from mscgl.base.terminal import Terminal
from mscgl.graphs.data.raw import KINDS, Items
from mscgl.graphs.encoders.features import encode_items
from mscgl.runs.answering import Answerer


def serve(
    run: str | Path,
    *,
    known: str | Path | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    settings: Overrides = (),
) -> None:
    """Answer `POST /predict` until the process is interrupted. `token` defaults to $MSCGL_TOKEN."""
    try:
        from mscgl.serving.app import application, is_loopback
        from mscgl.serving.connections import limited_server
    except ModuleNotFoundError as error:
        raise MscglError(f"serving needs {error.name}: pip install fastapi uvicorn") from None

    token = (token or os.environ.get("MSCGL_TOKEN", "")).strip()
    if not token and not is_loopback(host):
        raise InputError(
            f"--host {host} is open to other machines, so it needs a token. Put a long random one in "
            "MSCGL_TOKEN; clients then send the header `Authorization: Bearer TOKEN`."
        )
    if not (token.isascii() and token.isprintable()):
        raise InputError("the token must be printable ASCII, as it travels in a header")
    answerer = Answerer(run, known=known, settings=settings, serving=True)
    tasks = _load(answerer)
    with _listen(host.strip("[]"), port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        Terminal().say(f"Serving {count(tasks, 'task')} at {url}/predict; {url}/docs describes it")
        limited_server(application(answerer, token)).run([listener])


def _load(answerer: Answerer) -> int:
    """So that a fault shows now, and the first request is as quick as the others."""
    snapshot = answerer.snapshot()
    if not snapshot.cards:
        raise InputError(f"{snapshot.store.folder.parent} has no task yet")
    if snapshot.known_folders and snapshot.known_folders.keys().isdisjoint(snapshot.cards):
        raise InputError(f"--known has none of the run's tasks, which are {listed(snapshot.cards)}")
    for name, card in snapshot.cards.items():
        snapshot.predictor(name)
        snapshot.known(name)
        for kind in (kind for kind in KINDS if kind in card.sources and card.sources[kind].encoder):
            encode_items(
                Items(kind, [""], [b""]), card.sources[kind], snapshot.settings.encoders, cache=False
            )
    return len(snapshot.cards)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
