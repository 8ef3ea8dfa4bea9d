"""Slow, silent and departed clients of a real server on loopback, whose limits are made small."""

import http.client
import json
import queue
import select
import socket
import threading
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pandas as pd
import pytest

from mscgl.runs.answering import Answers
from mscgl.serving import limits
from mscgl.serving.app import application
from mscgl.serving.connections import limited_server

PATIENCE = 20


class Model:
    """Tells which titles it began. It works on `slow` until it is stopped, and answers `huge` at length."""

    def __init__(self):
        self.begun, self.finish = queue.Queue(), threading.Event()

    def answer(self, table, encoding, **_):
        self.begun.put(title := table.title[0].strip())
        while title == "slow" and not self.finish.wait(0.01):
            encoding.progress("Encoding", 0, 1)
        name = "a" * (2**24 if title == "huge" else 1)
        return Answers(pd.DataFrame({"id": ["1"], "prediction": name, "confidence": 1.0}), ["task"], [])


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as stack:

        def serve(**changed):
            for name, value in changed.items():
                monkeypatch.setattr(limits, name, value)
            model, listener = Model(), stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server, address = limited_server(application(model, None)), listener.getsockname()
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()

            def stop():
                server.should_exit = True
                thread.join(PATIENCE)
                return not thread.is_alive()

            def send(content=b""):
                client = stack.enter_context(socket.create_connection(address, PATIENCE))
                client.sendall(content)
                return client

            stack.callback(stop)
            stack.callback(model.finish.set)
            return SimpleNamespace(send=send, stop=stop, model=model, state=server.server_state)

        yield serve


def request(title="pan", size=0):
    body = json.dumps({"rows": [{"title": title.ljust(size)}]}).encode()
    return b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


def status(client):
    with http.client.HTTPResponse(client) as reply:
        reply.begin()
        reply.read()
        return reply.status


def is_closed(client):
    with suppress(ConnectionError):
        return client.recv(1) == b""
    return True


def eventually(condition):
    return any(condition() or time.sleep(0.01) for _ in range(100 * PATIENCE))


def test_idle_connections_give_way_to_a_request_but_one_under_way_does_not(serve):
    server = serve(CONNECTIONS=8, HEADER_SECONDS=600)
    working = server.send(request("slow"))
    server.model.begun.get(timeout=PATIENCE)
    silent = [server.send() for _ in range(20)]
    late = server.send(request())
    assert all(map(is_closed, silent[:15]))
    server.model.finish.set()
    assert (status(working), status(late)) == (200, 200)


@pytest.mark.parametrize("before", [b"", request()], ids=["first", "after a reply"])
def test_headers_that_trickle_are_cut_off(serve, before):
    client = serve(HEADER_SECONDS=0.5, IDLE_SECONDS=0.5).send(before)
    assert not before or status(client) == 200
    client.sendall(b"GET /health HTTP/1.1\r\nX: ")
    with pytest.raises(ConnectionError):
        eventually(lambda: client.sendall(b"x"))


def test_a_silent_connection_ends_but_a_long_answer_does_not(serve):
    server = serve(HEADER_SECONDS=0.5)
    working, silent = server.send(request("slow")), server.send()
    assert is_closed(silent)
    server.model.finish.set()
    assert status(working) == 200


@pytest.mark.parametrize("requests", [1, 2])
def test_a_client_that_reads_nothing_is_dropped(serve, requests):
    server = serve(HEADER_SECONDS=0.5, IDLE_SECONDS=0.1)
    server.send(request("huge") * requests)
    server.model.begun.get(timeout=PATIENCE)
    assert eventually(lambda: not server.state.connections)


def test_large_bodies_take_turns_and_a_stalled_one_loses_its_turn(serve):
    server = serve(SMALL_BYTES=1000, LARGE_BODIES=1, BODY_SECONDS=1)
    stalled = server.send(request(size=2000)[:-1])
    assert status(server.send(request("small"))) == 200
    assert status(server.send(request("large", size=2000))) == 200
    assert select.select([stalled], [], [], 0)[0], "the second body was read beside the first"
    assert status(stalled) == 408 and is_closed(stalled)


def test_nothing_is_computed_for_a_client_that_has_gone(serve):
    server = serve()
    running = server.send(request("slow"))
    assert server.model.begun.get(timeout=PATIENCE) == "slow"
    waiting = server.send(request("abandoned"))
    assert eventually(lambda: len(server.state.tasks) == 2)
    waiting.close()
    assert eventually(lambda: len(server.state.tasks) == 1)
    running.close()
    assert status(server.send(request("wanted"))) == 200
    assert list(server.model.begun.queue) == ["wanted"]


def test_an_answer_that_is_overdue_is_given_up(serve):
    server = serve(REQUEST_SECONDS=0.5)
    assert status(server.send(request("slow"))) == 503
    assert status(server.send(request())) == 200


def test_a_stalled_upload_does_not_keep_it_from_stopping(serve):
    server = serve(STOP_SECONDS=0.1, BODY_SECONDS=600)
    stalled = server.send(request()[:-1])
    assert eventually(lambda: server.state.tasks)
    assert server.stop() and status(stalled) == 503
