"""The tables and the commands that read them, as the manual shows them."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import mscgl
from mscgl.graphs.encoders.features import EncoderSettings, encode_task
from mscgl.graphs.folders.reading import read_graph, read_stream
from mscgl.graphs.folders.settings import DataSettings
from tests.commands.cli import command
from tests.graphs.test_benchmark_graphs import write_npz
from tests.graphs.test_import_amazon import product
from tests.learning import TINY_ARGUMENTS
from tests.manual import blocks, commands, write_example


def test_the_data_guides_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_example("docs/reference/data.md", tmp_path / "shop/1-shoes/nodes.csv")
    for arguments in commands("docs/reference/data.md", "check"):
        assert command(*arguments) == 0
    assert capsys.readouterr().out.count("no picture for 8 of 24 nodes") == 2


def test_the_importing_guides_examples_run(tmp_path, monkeypatch, encoders, shop):
    monkeypatch.chdir(tmp_path)
    for name in ("export.csv", "new.csv"):
        write_example("docs/guide/importing.md", tmp_path / name)
    write_npz(tmp_path / "cora.npz")
    products = "\n".join(json.dumps(product(at, site=shop.url)) for at in range(16))
    tiny = [f"--set=encoders.{kind}={folder}" for kind, folder in encoders.items()]
    small = [*TINY_ARGUMENTS, "--set=search.trials=1", "--address=none", *tiny]
    for arguments in commands("docs/guide/importing.md"):
        for name in (word for word in arguments if word.endswith(".gz")):
            Path(name).write_bytes(gzip.compress(products.encode()))
        assert command(*arguments, *tiny * ("table" in arguments), *small * (arguments[0] == "learn")) == 0
    assert len(Path("shoes.csv").read_text().splitlines()) == 9 and len(mscgl.load("paper").tasks) == 3
    counts = {name: len(read_stream(Path(name), DataSettings(), 0)) for name in ("shop", "amazon", "cora")}
    assert counts == {"shop": 2, "amazon": 3, "cora": 2}
    assert len(read_graph(Path("new/Shoes"), DataSettings()).ids) == 8
    assert Path("magazines/1-Magazine_Subscriptions").is_dir()
    exec(blocks("docs/guide/importing.md", "python")[0])
    assert len(read_stream(Path("catalogue"), DataSettings(), 0)[0].ids) == 16


def test_the_encoders_pages_example_erases_those_rows_alone(tmp_path, monkeypatch, encoders):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MSCGL_CACHE", "cache")
    for name in ("1-snacks", "2-drinks"):
        (folder := Path("shop", name)).mkdir(parents=True)
        rows = (f"{at},{name} {letter * 3},{at % 2}" for at, letter in enumerate("abcdefghijklmnop"))
        (folder / "nodes.csv").write_text("\n".join(["id,text,label", *rows]))
    snacks, drinks = read_stream(Path("shop"), DataSettings(), 0)
    for raw in (snacks, drinks):
        encode_task(raw, EncoderSettings(**encoders))
    exec(blocks("docs/reference/encoders.md", "python")[0])
    with closing(sqlite3.connect("cache/features/cache.sqlite3")) as database:
        kept = {key for (key,) in database.execute("SELECT key FROM features")}
    assert kept >= {*drinks.to_encode["text"].keys} and kept.isdisjoint(snacks.to_encode["text"].keys)
