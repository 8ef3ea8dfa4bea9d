import base64
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import httpx
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

import mscgl
from mscgl.models.text.ngrams import Spelling
from mscgl.runs.answering import Answerer
from mscgl.serving import limits
from mscgl.serving.app import application
from tests.manual import blocks, shown
from tests.pictured_shop import products
from tests.streams import write_task


def client_of(run, token=None, **options):
    return TestClient(application(Answerer(run, serving=True, **options), token), "http://127.0.0.1:8000")


@pytest.fixture(scope="module")
def client(pictured_shop):
    with client_of(pictured_shop.run) as client:
        yield client


def new_rows(count=8):
    return products(count, seed=9).drop(columns=["kind", "photo"])


def ask(client, rows, **options):
    reply = client.post("/predict", json={"rows": rows, **options})
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


@pytest.mark.parametrize("options", [{}, {"top": 3, "accept": 0.8, "explain": True}])
def test_it_answers_as_predict_does(pictured_shop, client, options):
    rows = new_rows()
    expected = mscgl.predict(pictured_shop.run, rows, **options).to_dict("records")
    assert ask(client, rows.to_dict("records"), **options) == [
        pytest.approx(one, abs=1e-3) for one in expected
    ]


def test_one_row_names_its_task_and_needs_no_id(pictured_shop, client):
    task = mscgl.load(pictured_shop.run).tasks[1]
    (answer,) = ask(client, [{"title": "old hammer saw", "brand": "brand1"}], task=task)
    assert answer == {"id": "1", "task": task, "prediction": "=tools", "confidence": answer["confidence"]}
    answers = ask(client, [{"sku": 12, "title": "apple"}, {"title": "river", "brand": None}])
    assert [one["id"] for one in answers] == ["12", "2"]
    assert ask(client, []) == []


def test_a_picture_comes_as_bytes_and_never_by_name_and_nothing_is_cached(pictured_shop, client):
    cache, picture = Path(os.environ["MSCGL_CACHE"]), pictured_shop.folder / "3.png"
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    row = {"title": "never seen", "department": "home"}
    cell = "data:image/png;base64," + base64.b64encode(picture.read_bytes()).decode()
    pictured, plain = ask(client, [row | {"photo": cell}, row])  # no command caches a single row
    assert pictured | {"id": plain["id"]} != plain
    for name in (str(picture), picture.as_uri()):
        reply = client.post("/predict", json={"rows": [row | {"photo": name}]})
        assert (reply.status_code, "must hold the picture itself" in reply.text) == (422, True)
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*")} == before


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"title=pan", 422, "Invalid JSON"),
        ([{"title": "pan"}], 422, "the body"),
        ({"row": []}, 422, "rows: Field required"),
        ({"rows": ["pan"]}, 422, "rows.0"),
        ({"rows": [{}]}, 422, "table: "),
        ({"rows": [{"sku": "a", "title": "pan"}, {"sku": "a"}]}, 422, "one whole row"),
        (b"[" * 100_000, 422, "Invalid JSON"),
        (b'{"rows": [{"title": "\xff"}]}', 422, "can't decode byte 0xff"),
        ({"rows": [{"name": "pan"}]}, 422, "found 'name'"),
        ({"rows": [{"title": "pan"}], "task": "toys"}, 422, "no task 'toys'"),
        ({"rows": [{"title": "pan"}], "accept": 95}, 422, "accept: Input should be less than 1"),
        ({"rows": [{"title": "pan"}] * 1001}, 413, "at most 1000"),
        ({"rows": [{"title": "pan"}] * 101, "explain": True}, 413, "at most 100 rows"),
        ({"rows": [{f"c{at}": 1 for at in range(501)}]}, 413, "501 columns"),
    ],
)
def test_a_bad_request_is_told_why(client, body, status, cause):
    reply = client.post("/predict", **{"content" if isinstance(body, bytes) else "json": body})
    assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
cells = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(), scalars, max_size=2)


def rows_with(*names):
    return st.lists(st.dictionaries(st.sampled_from(names), cells), min_size=1, max_size=3)


@given(rows_with("brand", "range", "kind", "stock", ""), cells)
def test_any_cells_get_an_answer_for_each_row(client, rows, title):
    assert len(ask(client, [row | {"title": ["pan", title]} for row in rows])) == len(rows)


@given(rows_with("sku", "photo", "Title", "department"), cells)
def test_rows_that_may_be_unreadable_never_fail_the_server(client, rows, title):
    reply = client.post("/predict", json={"rows": [row | {"title": title} for row in rows]})
    assert reply.status_code == 422 or len(reply.json()["predictions"]) == len(rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_that_passes_as_a_table_is_answered_alike(pictured_shop, client, tmp_path, encoding):
    rows = [
        {"sku": "a\ud83d", "title": "apple \ud83d", "stock\ude00": {"shop": 3}},
        {"sku": "b", "title": "saw"},
    ]
    (tmp_path / "rows.json").write_text(json.dumps({"rows": rows}), encoding)
    expected = mscgl.predict(pictured_shop.run, tmp_path / "rows.json").to_dict("records")
    reply = client.post("/predict", content=(tmp_path / "rows.json").read_bytes())
    assert reply.json()["predictions"] == [pytest.approx(one, abs=1e-3) for one in expected]
    assert expected[0]["id"] == "a\ufffd"


def test_the_pixels_of_all_pictures_are_counted(pictured_shop, client, monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", 2 * 16 * 16)
    cell = "data:image/png;base64," + base64.b64encode((pictured_shop.folder / "3.png").read_bytes()).decode()
    rows = [{"title": "pan", "photo": photo} for photo in (cell, [cell], {"src": cell})]
    assert len(ask(client, rows[1:])) == 2
    reply = client.post("/predict", json={"rows": rows})
    assert (reply.status_code, "768 pixels" in reply.text) == (413, True)


def test_long_rows_are_explained_alike_in_bounded_pieces(client, monkeypatch):
    rows = [row | {"title": row["title"] + " filler" * 140} for row in new_rows().to_dict("records")]
    whole = ask(client, rows, explain=True)
    monkeypatch.setattr("mscgl.trainers.inference.explaining._LETTERS", 10_000)
    with mock.patch("mscgl.models.text.vocabulary.Spelling", wraps=Spelling) as spelling:
        assert ask(client, rows, explain=True) == whole
    assert max(sum(map(len, call.args[0])) for call in spelling.call_args_list) <= 10_000


def test_other_names_and_other_sites_are_refused_unless_there_is_a_token(pictured_shop, client):
    for host in ("localhost", "localhost:8000", "[::1]:8000", "127.0.0.1"):
        assert client.get("/health", headers={"host": host}).status_code == 200
    for headers in (
        {"host": "shop.example"},
        {"host": "localhost.example:80"},
        {"origin": "https://shop.example"},
    ):
        assert client.post("/predict", json={"rows": []}, headers=headers).status_code == 403
    guarded = client_of(pictured_shop.run, "open-sesame")
    for header, status in (("", 401), ("Bearer open", 401), ("Bearer open-sesame", 200)):
        headers = {"host": "shop.example", "authorization": header}
        assert guarded.post("/predict", json={"rows": []}, headers=headers).status_code == status
    assert guarded.get("/health").json()["status"] == "ok"


def test_the_interface_is_described(client):
    described = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert "rows" in described["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert "/openapi.json" in client.get("/").text


def test_a_damaged_store_is_the_servers_fault(pictured_shop, tmp_path):
    run = shutil.copytree(pictured_shop.run, tmp_path / "run")
    client = client_of(run)
    (run / "store/manifest.json").write_text("{}")
    assert client.get("/health").status_code == 503
    assert client.post("/predict", json={"rows": [{"title": "pan"}]}).status_code == 503


def test_it_says_why_it_does_not_start(pictured_shop, monkeypatch, tmp_path):
    monkeypatch.delenv("MSCGL_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", None)
    with pytest.raises(mscgl.InputError, match="needs a token"):
        mscgl.serve(pictured_shop.run, host="0.0.0.0")
    with pytest.raises(mscgl.InputError, match="none of the run's tasks"):
        mscgl.serve(pictured_shop.run, known=write_task(tmp_path / "toys"))
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "mscgl.serving.connections")
    with pytest.raises(mscgl.MscglError, match="pip install fastapi uvicorn"):
        mscgl.serve(pictured_shop.run)


def test_a_real_server_keeps_its_limit_follows_an_update_and_stops_cleanly(pictured_shop, tmp_path):
    run, page = shutil.copytree(pictured_shop.run, tmp_path / "run"), "docs/guide/serving.md"
    (tmp_path / "stream").symlink_to(pictured_shop.stream)
    arguments = [sys.executable, "-m", *shown(page, "mscgl serve"), "--port", "0"]
    server = subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=tmp_path
    )
    try:
        address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        curl = [word.replace("localhost:8000", address) for word in shown(page, "curl")]
        replies = (
            subprocess.check_output([*curl, "--noproxy", "*"]),
            blocks(page, "console")[0].splitlines()[-1],
        )
        found, promised = (json.loads(reply)["predictions"][0] for reply in replies)
        assert found.keys() == promised.keys() and found["id"] == promised["id"]
        with (
            httpx.Client(base_url=address, timeout=60, trust_env=False) as client,
            ThreadPoolExecutor(4) as pool,
        ):
            too_much = [b" " * 2**20] * (limits.BYTES // 2**20 + 1)
            for content in (iter(too_much), b"".join(too_much)):
                assert client.post("/predict", content=content).status_code == 413

            rows = new_rows().to_dict("records")
            before, meanwhile = ask(client, rows), pool.map(lambda _: ask(client, rows), range(12))
            mscgl.update(run, products(40, seed=1).drop(columns="photo").assign(kind="new"))
            after = ask(client, rows)
            assert all(old != new for old, new in zip(before, after, strict=True))
            assert all(one in (before, after) for one in meanwhile)
        with pytest.raises(mscgl.InputError, match="cannot listen"):
            mscgl.serve(run, port=int(address.rpartition(":")[2]))
        server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=60)[1] == ""
    finally:
        server.kill()
