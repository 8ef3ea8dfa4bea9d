"""Edges as graph libraries and databases write them."""

import gzip

import pandas as pd
import pytest

from mscgl.base.errors import InputError
from mscgl.graphs.folders.reading import DataSettings, read_graph
from mscgl.graphs.tables.edge_lists import read_edge_table
from tests.commands.cli import command
from tests.graphs.test_exports import SAMPLES, Result


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("accents-in-ids/a-links.csv", []),
        ("edge-lists-without-header/a-snap.txt", []),
        ("edge-lists-without-header/a-pairs.csv", []),
        ("edge-lists-without-header/a.edgelist", []),
        ("edge-column-names/a-dgl.csv", []),
        ("edge-column-names/a-neo4j.csv", ["BOUGHT_WITH", "VIEWED_WITH"]),
    ],
)
def test_samples_give_their_six_edges(tmp_path, name, kinds):
    result = Result((SAMPLES / name).with_name("a.csv"), tmp_path, edges=SAMPLES / name)
    graph = read_graph(result.task.folder, DataSettings())
    assert graph.edges.T.tolist() == [[0, 1], [1, 2], [2, 3], [4, 5], [5, 6], [6, 7]]
    assert list(graph.links.kinds) == kinds
    assert "not used" not in result.notes


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("a.txt.gz", "% sym\n% 2 4\n1  2 0.5\r\n\r\n3 4 0.1\n", "columns not used: '3'"),
        ("a.edgelist", "1 2 {'weight': 1, 'a': 2}\n3 4 {}\n", "columns not used: '3'"),
        ("a.cites", "1\t2\n3\t4", "no header"),
        ("a.csv", '\ufeff"1";"2"\n"3";"4"\n', "no header"),
        ("a.txt", "source target weight\n1 2 5\n3 4 5\n", "columns not used"),
        ("a.csv", "node_1,node_2\n1,2\n3,4\n", "'node_1' and 'node_2' are read as the edges' ends"),
        ("a.csv", "w,:END_ID(Product),:START_ID(Product)\n9,2,1\n9,4,3\n", "columns not used: 'w'"),
        ("a.csv", "# made in May, 2024\n~id,~from,~to\n9,1,2\n8,3,4\n", "columns not used: '~id'"),
        ("a.jsonl", '{"From": 1, "To": 2, "time": 9}\n{"From": 3, "To": 4}', "columns not used: 'time'"),
    ],
)
def test_other_layouts_give_their_pairs_and_say_what_they_leave(tmp_path, name, content, note):
    (tmp_path / name).write_bytes(
        gzip.compress(content.encode()) if name.endswith(".gz") else content.encode()
    )
    edges = read_edge_table(tmp_path / name, {})
    assert edges[["source", "target"]].to_numpy().tolist() == [["1", "2"], ["3", "4"]]
    assert note in "\n".join(edges.attrs["notes"])


def test_a_frame_or_a_sheet_with_no_header_goes_by_position(tmp_path):
    pairs = pd.DataFrame([["a", "b"], ["c", "d"]])
    pairs.to_excel(tmp_path / "a.xlsx", header=False, index=False)
    for table in (pairs, tmp_path / "a.xlsx"):
        assert read_edge_table(table, {}).to_numpy().tolist() == pairs.to_numpy().tolist()


def test_unknown_names_among_several_columns_need_the_setting(tmp_path):
    (tmp_path / "a.csv").write_text("order,first,second\n9,1,2\n")
    with pytest.raises(InputError, match=r"found 'order'.*set data\.columns\.source=NAME"):
        read_edge_table(tmp_path / "a.csv", {})
    assert read_edge_table(tmp_path / "a.csv", {"source": "first", "target": "second"})[
        "target"
    ].tolist() == ["2"]


def test_import_and_check_name_the_edge_columns_that_are_not_used(tmp_path, capsys):
    (edges := tmp_path / "edges.csv").write_text("source,target,weight,time,Type\nA1,A2,3,2024,Directed\n")
    result = Result(SAMPLES / "edge-column-names/a.csv", tmp_path, edges=edges)
    edges.replace(result.task.folder / "edges.csv")
    assert command("check", result.task.folder) == 0
    for said in (result.notes, capsys.readouterr().out):
        assert "edges.csv: columns not used: 'Type'" in said
