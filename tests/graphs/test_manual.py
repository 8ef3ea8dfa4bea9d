"""The tables and the commands that read them, as docs/data.md and docs/importing.md show them."""

import gzip
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mscgl.cli import main
from mscgl.graphs.folders import DataSettings, read_graph, read_stream
from tests.graphs.test_benchmark_graphs import write_npz
from tests.graphs.test_import_amazon import product

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def commands(page, verb):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith(f"mscgl {verb}")]


def run(arguments):
    with pytest.raises(SystemExit) as ending:
        main(arguments)
    assert ending.value.code == 0


def write_example(page, path):
    """The page's table, grown to a learnable size by repeating its rows under new ids and labels."""
    header, *rows = blocks(page, "csv")[0].splitlines()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(f"{n}{row}{n % 2}" for n in range(8) for row in rows)]))
    for name in re.findall(r"\w+/\w+\.(?:jpg|png)", "\n".join(rows)):
        (path.parent / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.full((8, 8), len(name), np.uint8)).save(path.parent / name)


def test_the_data_guides_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_example("data.md", tmp_path / "shop/1-shoes/nodes.csv")
    for arguments in commands("data.md", "check"):
        run(arguments)
    assert capsys.readouterr().out.count("no picture for 8 of 24 nodes") == 2


def test_the_importing_guides_examples_run(tmp_path, monkeypatch, encoders, shop):
    monkeypatch.chdir(tmp_path)
    for name in ("export.csv", "new.csv"):
        write_example("importing.md", tmp_path / name)
    write_npz(tmp_path / "cora.npz")
    products = "\n".join(json.dumps(product(at, site=shop.url)) for at in range(16))
    tiny = [f"--set=encoders.{kind}={folder}" for kind, folder in encoders.items()]
    for arguments in commands("importing.md", "import"):
        for name in (word for word in arguments if word.endswith(".gz")):
            Path(name).write_bytes(gzip.compress(products.encode()))
        run(arguments + tiny * (arguments[1] == "table"))
    counts = {name: len(read_stream(Path(name), DataSettings(), 0)) for name in ("shop", "amazon", "cora")}
    assert counts == {"shop": 2, "amazon": 3, "cora": 2}
    assert len(read_graph(Path("new/Shoes"), DataSettings()).ids) == 8
    assert Path("magazines/1-Magazine_Subscriptions").is_dir()
    exec(blocks("importing.md", "python")[0])
    assert len(read_stream(Path("catalogue"), DataSettings(), 0)[0].ids) == 16
