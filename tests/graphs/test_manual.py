"""The tables and the commands that read them, as the manual shows them."""

import gzip
import json
from pathlib import Path

from mscgl.graphs.folders.reading import read_graph, read_stream
from mscgl.graphs.folders.settings import DataSettings
from tests.commands.cli import command
from tests.graphs.test_benchmark_graphs import write_npz
from tests.graphs.test_import_amazon import product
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
    for arguments in commands("docs/guide/importing.md", "import"):
        for name in (word for word in arguments if word.endswith(".gz")):
            Path(name).write_bytes(gzip.compress(products.encode()))
        assert command(*arguments, *tiny * (arguments[1] == "table")) == 0
    counts = {name: len(read_stream(Path(name), DataSettings(), 0)) for name in ("shop", "amazon", "cora")}
    assert counts == {"shop": 2, "amazon": 3, "cora": 2}
    assert len(read_graph(Path("new/Shoes"), DataSettings()).ids) == 8
    assert Path("magazines/1-Magazine_Subscriptions").is_dir()
    exec(blocks("docs/guide/importing.md", "python")[0])
    assert len(read_stream(Path("catalogue"), DataSettings(), 0)[0].ids) == 16
