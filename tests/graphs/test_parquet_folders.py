"""Parquet as Spark, polars, Delta Lake and databases write it."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mscgl.base.errors import InputError
from mscgl.graphs.tables import read_table


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def commit(folder, version, *actions):
    (folder / "_delta_log").mkdir(exist_ok=True)
    (folder / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def rows(path):
    return read_table(path, ["id"], ["kind"]).to_numpy().tolist()


def test_a_partitions_value_is_read_as_its_folder_spells_it(tmp_path):
    for at, kind in enumerate(["007", "7", "A%2FB", "__HIVE_DEFAULT_PARTITION__"]):
        write(tmp_path / f"kind={kind}/part-0.parquet", id=[at])
    assert rows(tmp_path) == [["0", "007"], ["1", "7"], ["2", "A/B"], ["3", ""]]


@pytest.mark.parametrize(
    "kind", [pa.array(["7"], pa.large_string()), pa.array([7]), pa.array(["7"]).dictionary_encode()]
)
def test_the_files_may_hold_the_partitions_column_too(tmp_path, kind):
    write(tmp_path / "kind=7/00000000.parquet", id=[1], kind=kind)
    assert rows(tmp_path) == [["1", "7"]]


def test_a_decimal_is_read_without_its_padding(tmp_path):
    ids = pa.array([Decimal(12), Decimal(0), Decimal(10**20)], pa.decimal128(38, 10))
    write(tmp_path / "a.parquet", id=ids)
    assert rows(tmp_path / "a.parquet") == [["12"], ["0"], [str(10**20)]]


def test_a_delta_table_has_only_its_current_rows(tmp_path):
    for at in range(4):
        write(tmp_path / f"kind=a b/{at}.parquet", id=[at])
    files = [{"path": f"kind=a%20b/{at}.parquet"} for at in range(4)]
    write(tmp_path / f"_delta_log/{10:020}.checkpoint.parquet", add=[*files[:2], None], txn=[None, None, 1])
    commit(tmp_path, 11, {"commitInfo": {}}, {"add": files[2]}, {"remove": files[0]})
    assert rows(tmp_path) == [["1", "a b"], ["2", "a b"]]
    commit(tmp_path, 12, {"add": files[1] | {"deletionVector": {"cardinality": 1}}}, {"remove": files[1]})
    with pytest.raises(InputError, match="deletion vectors"):
        rows(tmp_path)


def test_an_iceberg_table_is_refused(tmp_path):
    write(tmp_path / "data/0.parquet", id=[1])
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/v1.metadata.json").write_text("{}")
    with pytest.raises(InputError, match="Iceberg"):
        rows(tmp_path)
