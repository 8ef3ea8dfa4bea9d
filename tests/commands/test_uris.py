import pytest

from mscgl.base.errors import InputError
from mscgl.base.files import refuse_uri
from tests.commands.cli import command
from tests.multitask.proteins import make_tables, write_tables


@pytest.mark.parametrize(
    "line",
    [
        "learn STREAM --address none --out s3://bucket/run",
        "import table TABLE --label kind --text title --out s3://bucket/shop",
        "evaluate RUN STREAM --out s3://bucket/a.json",
        "compare STREAM --address none --out s3://bucket/run",
        "tune STREAM --address none --out s3://bucket/run",
        "multitask fit GRAPHS --address none --out s3://bucket/run",
        "predict RUN STREAM --out s3://bucket/a.csv",
        "predict RUN STREAM --out a.csv --embeddings s3://bucket/a.npy",
        "predict s3://bucket/run STREAM --out a.csv",
        "review RUN STREAM --out s3://bucket/a.html",
    ],
)
def test_no_verb_takes_a_uri_for_a_folder(pictured_shop, tmp_path, monkeypatch, capsys, line):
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
