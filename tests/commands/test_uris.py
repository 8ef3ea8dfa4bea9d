import shutil
import socket
import subprocess

import pytest

import mscgl
from mscgl.base.errors import InputError
from mscgl.base.files import refuse_uri
from mscgl.commands.changing import changing
from mscgl.runs import remote
from tests.cluster.hosts import s3_server, s3_uri
from tests.commands.cli import command
from tests.commands.test_targets import QUIETLY, products
from tests.faults.traps import wait_for
from tests.multitask.proteins import make_tables, write_tables


@pytest.mark.parametrize(
    "line",
    [
        "import table TABLE --label kind --text title --out s3://bucket/shop",
        "evaluate RUN STREAM --out s3://bucket/a.json",
        "compare STREAM --address none --out s3://bucket/run",
        "tune STREAM --address none --out s3://bucket/run",
        "multitask fit GRAPHS --address none --out s3://bucket/run",
        "predict RUN STREAM --out s3://bucket/a.csv",
        "predict RUN STREAM --out a.csv --embeddings s3://bucket/a.npy",
        "review RUN STREAM --out s3://bucket/a.html",
    ],
)
def test_no_other_output_takes_a_uri_for_a_folder(pictured_shop, tmp_path, monkeypatch, capsys, line):
    graphs = write_tables(tmp_path / "graphs", make_tables())
    places = {"RUN": pictured_shop.run, "STREAM": pictured_shop.stream, "GRAPHS": graphs}
    places["TABLE"] = pictured_shop.folder / "export.csv"
    monkeypatch.chdir(tmp_path)
    assert command(*(places.get(word, word) for word in line.split())) == 2
    assert "s3://... is a URI" in capsys.readouterr().err
    assert not (tmp_path / "s3:").exists() and not (tmp_path / "a.csv").exists()


def test_a_uri_is_told_from_a_path_with_a_colon():
    for path in ("C:/runs", "C:\\runs", "runs/12:30/a", "run-12:30", "/data/s3:/bucket"):
        refuse_uri(path)
    for uri in ("gs://b", "gs:/b", "abfss:\\b", "file:///tmp/run", "simplecache::s3://b", "s3:"):
        with pytest.raises(InputError, match="is a URI"):
            refuse_uri(uri)


@pytest.fixture(params=["file", "s3"])
def uri(request, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    (tmp_path / "objects/bucket").mkdir(parents=True)
    if request.param == "file":
        yield (tmp_path / "objects/bucket/run").as_uri()
        return
    if not shutil.which("rclone"):
        pytest.skip("rclone, whose S3 server this needs, is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(s3_server(tmp_path / "objects", f"127.0.0.1:{port}")) as server:
        try:
            wait_for(listens, "the S3 server")
            yield s3_uri(f"127.0.0.1:{port}")
        finally:
            server.kill()


def test_a_run_at_a_uri_goes_on_from_any_machine_and_survives_a_cut_push(uri, tmp_path, monkeypatch):
    def on(machine):
        monkeypatch.setenv("MSCGL_CACHE", str(tmp_path / machine))

    rows, options = products(150).assign(task="one"), {"text": "title", "label": "path"} | QUIETLY
    on("first")
    before = mscgl.learn(rows, uri, **options).predict(rows)
    on("second")
    assert command("relabel", uri, "one", "Garden > Tools > Digging", "Spades") == 0
    on("third")
    with monkeypatch.context() as cut:
        write = remote._Remote._write
        cut.setattr(
            remote._Remote,
            "_write",
            lambda self, name, content: 1 / 0 if "manifest" in name else write(self, name, content),
        )
        with pytest.raises(ZeroDivisionError):
            mscgl.learn(rows.assign(task="two"), uri, **options)
    on("fourth")
    assert mscgl.load(uri).tasks == ["one"]
    run = mscgl.learn(rows.assign(task="two"), uri, **options)
    assert run.tasks == ["one", "two"] and "Spades" in set(run.predict(rows)["prediction"])
    on("first")
    assert mscgl.load(uri).predict(rows)["confidence"].equals(before["confidence"])
    assert mscgl.load(tmp_path / "objects/bucket/run").tasks == ["one", "two"]


def test_a_folder_that_was_emptied_can_be_filled_again(uri, tmp_path, monkeypatch):
    for machine in ("first", "second"):
        monkeypatch.setenv("MSCGL_CACHE", str(tmp_path / machine))
        (folder := remote.run_folder(uri)).joinpath("config.yaml").write_text("seed: 0")
        (folder / "trials").mkdir()
        (folder / "trials/one").write_text(machine)
        remote.push(folder)
        assert (tmp_path / "objects/bucket/run/trials/one").read_text() == machine
        shutil.rmtree(folder / "trials")
        remote.push(folder)


def test_a_change_from_elsewhere_meanwhile_is_not_overwritten(tmp_path, monkeypatch):
    uri = (tmp_path / "run").as_uri()
    folder = mscgl.learn(products(60), uri, text="title", label="path", **QUIETLY).folder
    with pytest.raises(InputError, match="changed by another command"), changing(folder) as store:
        store.forget("table")
        mscgl.relabel(tmp_path / "run", "table", "Garden > Tools > Digging", "Spades")
    assert mscgl.load(uri).tasks == ["table"]
