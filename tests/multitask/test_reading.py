import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.base.errors import InputError
from mscgl.graphs.collections import tu
from mscgl.graphs.collections.collection import UNLABELLED
from mscgl.graphs.collections.folds import deal
from mscgl.graphs.collections.reading import read_dataset
from tests.multitask.proteins import make_dataset, make_parts, make_tables, write_tables, write_tu

CLEAN = make_dataset().graphs.digest()
NODES = len(make_parts()["owners"])


def edit(path, change):
    path.write_text("\n".join(change(path.read_text().splitlines())) + "\n")


def zipped(folder, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.iterdir():
            archive.writestr(f"SET//{file.name}", file.read_bytes())
            archive.writestr(f"__MACOSX/SET/._{file.name}", b"\0\xff")
    return path


def test_every_form_gives_the_same_graphs(tmp_path):
    folder = write_tu(tmp_path / "unpacked" / "SET")
    tables = write_tables(tmp_path / "tables", make_tables())
    european = write_tables(tmp_path / "european", make_tables(), sep=";", decimal=",")
    for path in (folder, folder.parent, zipped(folder, tmp_path / "SET.zip"), tables, european):
        dataset = read_dataset(path)
        assert dataset.graphs.digest() == CLEAN
        assert dataset.classes == {"node": ("-1", "1"), "graph": ("1", "2")}


def test_tu_files_as_editors_save_them(tmp_path):
    for file in write_tu(tmp_path).iterdir():
        text = "\ufeff\n" + file.read_text().replace(", ", "\t") + "\n\n"
        file.unlink()
        file.with_name(file.name.lower()).write_bytes(text.replace("\n", "\r\n").encode())
    assert read_dataset(tmp_path).graphs.digest() == CLEAN


def test_tu_attributes_with_decimal_commas(tmp_path):
    path = write_tu(tmp_path) / "SET_node_attributes.txt"
    clean = path.read_text()
    for separator in (";", "\t", ", "):
        path.write_text(clean.replace(", ", "|").replace(".", ",").replace("|", separator))
        assert read_dataset(tmp_path).graphs.digest() == CLEAN
    path.write_text("  1, 10,100\n  2,  3,  4\n" * (NODES // 2) + "1,2,3" * (NODES % 2))
    assert read_dataset(tmp_path).graphs.attributes[:2].tolist() == [[1, 10, 100], [2, 3, 4]]


def write_numbered_in_each_graph(folder, sizes, edges):
    """Also the digest of the graphs that are meant."""
    owners, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
    parts = {"owners": owners, "attributes": owners[:, None] / 2, "node_labels": ["a"] * len(owners)}
    parts["graph_labels"] = ["b"] * len(sizes)
    local = [np.array(pairs, dtype=int).reshape(-1, 2).T for pairs in edges]
    meant = np.hstack([start + pairs for start, pairs in zip(starts, local, strict=True)])
    write_tu(folder, edges=np.hstack(local), **parts)
    return make_dataset(edges=meant, **parts).graphs.digest()


def ring(size):
    return [(node, (node + 1) % size) for node in range(size)]


ORDERS = {
    "chain": lambda size: ring(size)[:-1],
    "ring": ring,
    "each edge both ways": lambda size: [pair for a, b in ring(size) for pair in ((a, b), (b, a))],
    "by target": lambda size: [(a, b) for b in range(size) for a in range(size) if a != b],
    "star": lambda size: [(0, leaf) for leaf in range(1, size)],
    "chain, then a chord": lambda size: [*ring(size)[:-1], (0, 2)],
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("sizes", [[3] * 6, [7, 3, 5, 4], [3, 6, 1, 4, 4, 9]], ids=str)
def test_tu_nodes_numbered_from_1_in_each_graph(tmp_path, order, sizes):
    edges = [ORDERS[order](size) if size > 1 else [] for size in sizes]
    meant = write_numbered_in_each_graph(tmp_path, sizes, edges)
    dataset = read_dataset(tmp_path)
    assert dataset.graphs.digest() == meant
    assert "SET_A.txt numbers nodes from 1 in each graph" in dataset.notes[0]


def test_an_edgeless_graph_among_them_is_found_by_the_sizes_or_not_guessed(tmp_path):
    edges = [ring(4), [], ring(5), ring(4)]
    meant = write_numbered_in_each_graph(tmp_path, [4, 3, 5, 4], edges)
    assert read_dataset(tmp_path).graphs.digest() == meant
    write_numbered_in_each_graph(tmp_path, [4, 4, 5, 4], edges)
    with pytest.raises(InputError, match=r"SET_A\.txt: nodes seem numbered from 1 in each graph"):
        read_dataset(tmp_path)
    write_numbered_in_each_graph(tmp_path, [4, 4, 5, 4], [ring(4), [], [], []])
    assert "gives 3 of 4 graphs no edge" in read_dataset(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("first", "second", "decimal", "expected"),
    [
        (["2,500", "1.5"], ["0,5", "1"], None, [2500, 1.5]),
        (["2,500", "1,5"], ["0.5", "1"], None, [2.5, 1.5]),
        (["2,500", "900"], ["0.5", "1"], None, [2500, 900]),
        (["2.500", "900"], ["0,5", "1"], None, [2500, 900]),
        (["1.299,00 €", "1 300 €"], ["5", "1"], None, [1299, 1300]),
        (["2.125", "9"], ["5", "1"], None, [2.125, 9]),
        (["2,500", "3,750"], ["5", "1"], ".", [2500, 3750]),
        (["2,500", "3,750"], ["5", "1"], ",", [2.5, 3.75]),
        (["2,500", "3,750"], ["5", "1"], None, None),
        (["2.500", "900"], ["5", "1"], None, None),
    ],
)
def test_thousands_and_decimal_commas(tmp_path, first, second, decimal, expected):
    write_tables(tmp_path, {"nodes": pd.DataFrame({"id": [1, 2], "graph": 1, "x": first, "y": second})})
    if expected:
        assert read_dataset(tmp_path, None, decimal).graphs.attributes[:, 0].tolist() == expected
    else:
        with pytest.raises(InputError, match=r"row 2: 'x': '2.500' may have decimals or thou.* --decimal"):
            read_dataset(tmp_path)


def test_the_digest_sees_a_change_beside_a_large_offset():
    attributes = make_parts()["attributes"]
    assert len({make_dataset(attributes=1.7e9 + x).graphs.digest() for x in (attributes, -attributes)}) == 2


def test_tu_numbers_as_savetxt_writes_them(tmp_path):
    np.savetxt(write_tu(tmp_path) / "SET_A.txt", make_parts()["edges"].T + 1)
    assert read_dataset(tmp_path).graphs.digest() == CLEAN


@pytest.mark.parametrize("nothing", ["", "#N/A", "nan"])
def test_an_empty_line_or_a_marker_is_no_label(tmp_path, nothing):
    graphs = read_dataset(write_tu(tmp_path, graph_labels=[nothing, *"12" * 19, ""], node_labels=None)).graphs
    assert np.flatnonzero(graphs.graph_labels == UNLABELLED).tolist() == [0, 39]
    assert (graphs.node_labels == UNLABELLED).all()


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("A", lambda rows: ["", rows[0], f"1, {NODES}"], "line 3: the edge joins two graphs"),
        ("A", lambda rows: [rows[0], "0, 1"], "line 2: no node 0"),
        ("A", lambda rows: [rows[0], "1, 2, 3"], "line 2: expected 2 whole numbers"),
        ("A", lambda rows: [rows[0], "1, 2.5"], "line 2: expected 2 whole numbers"),
        ("A", lambda rows: ["source, target", *rows], "line 1: expected 2 whole numbers"),
        ("node_labels", lambda rows: rows[:-1], f"line {NODES}: has {NODES - 1} entries"),
        ("graph_labels", lambda rows: [*rows, "1"], "line 41: has 41 entries, but .* 40 graphs"),
        ("node_attributes", lambda rows: rows[:5], "line 6: has 5 entries"),
        ("node_attributes", lambda rows: [rows[0], "1, , 2", *rows[2:]], "line 2: expected 3 numbers"),
        ("node_attributes", lambda rows: ["1, inf, 2", *rows[1:]], "line 1: inf is too large"),
        ("graph_indicator", lambda rows: ["0", *rows[1:]], "line 1: graphs are numbered from 1"),
        ("graph_indicator", lambda rows: [*rows[:-1], "9" * 15], f"line {NODES}: .* graph 41 has no node"),
    ],
)
def test_a_tu_fault_names_the_file_and_line(tmp_path, part, change, message):
    edit(write_tu(tmp_path / "SET") / f"SET_{part}.txt", change)
    for path in (tmp_path / "SET", zipped(tmp_path / "SET", tmp_path / "SET.zip")):
        with pytest.raises(InputError, match=f"SET_{part}.txt, {message}"):
            read_dataset(path)


def test_archives_that_are_too_large_or_damaged(tmp_path, monkeypatch):
    path = zipped(write_tu(tmp_path / "SET"), tmp_path / "SET.zip")
    (tmp_path / "cut.zip").write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cannot be read as a zip"):
        read_dataset(tmp_path / "cut.zip")
    monkeypatch.setattr(tu, "MAX_UNPACKED", 1000)
    with pytest.raises(InputError, match="past the limit"):
        read_dataset(path)


def test_node_ids_may_restart_in_each_graph(tmp_path):
    tables = make_tables()
    nodes, edges = tables["nodes"].set_index("id"), tables["edges"]
    local = nodes.groupby("graph").cumcount()
    edges["graph_id"] = edges["source"].map(nodes["graph"])
    edges["source"], edges["target"] = edges["source"].map(local), edges["target"].map(local)
    tables["nodes"]["id"] = local.to_numpy()
    assert read_dataset(write_tables(tmp_path, tables)).graphs.digest() == CLEAN
    del edges["graph_id"]
    with pytest.raises(InputError, match=r"edges\.csv: needs a column 'graph'"):
        read_dataset(write_tables(tmp_path, tables))


@pytest.mark.parametrize(
    ("table", "column", "value", "message"),
    [
        ("edges", "target", f"n{NODES - 1}", "edges.csv, row 3: the edge joins two graphs, 'g0' and 'g39'"),
        ("edges", "source", "ghost", "edges.csv, row 3: source 'ghost' is not a node"),
        ("nodes", "x1", "1.2.3", "nodes.csv, row 3: 'x1' is '1.2.3', not a number"),
        ("nodes", "id", "n0", "nodes.csv, row 3: id 'n0' is there twice"),
        ("nodes", "graph", "", "nodes.csv, row 3: graph is empty"),
        ("nodes", "graph", "g99", "nodes.csv, row 3: graph 'g99' is not in graphs.csv"),
        ("graphs", "id", "g99", "graphs.csv, row 3: graph 'g99' has no node"),
    ],
)
def test_a_table_fault_names_the_file_and_row(tmp_path, table, column, value, message):
    tables = {name: frame.astype(str) for name, frame in make_tables().items()}
    tables[table].loc[1, column] = value
    with pytest.raises(InputError, match=message):
        read_dataset(write_tables(tmp_path, tables))


def test_text_columns_and_missing_numbers(tmp_path):
    (tmp_path / "nodes.csv").write_text(
        "ID,Graph,Label,name,element,mass,ring\n1,a,x,p,C,12,true\n2,b,y,q,O,NA,false\n3,a,,r,c,#DIV/0!,TRUE\n"
    )
    dataset = read_dataset(tmp_path)
    assert dataset.attribute_names == ("element=c", "element=o", "mass", "ring")
    expected = [[1, 0, 12, 1], [0, 1, np.nan, 0], [1, 0, np.nan, 1]]
    np.testing.assert_array_equal(dataset.graphs.attributes[dataset.node_numbers], expected)
    assert any("'name'" in note and "not used" in note for note in dataset.notes)
    again = read_dataset(tmp_path, ["MASS", "element=n", "element=o"])
    np.testing.assert_array_equal(again.graphs.attributes[0], [12, 0, 0])
    with pytest.raises(InputError, match="no column 'charge'"):
        read_dataset(tmp_path, ["charge"])


@given(st.integers(2, 12), st.lists(st.sampled_from(["a", "b", "c", ""]), min_size=40, max_size=40))
def test_folds_are_even_in_every_class(parts, labels):
    graphs = make_dataset(graph_labels=labels).graphs
    part = deal(graphs, parts, seed=0)
    for members in (part, *(part[graphs.graph_labels == label] for label in set(graphs.graph_labels))):
        assert np.ptp(np.bincount(members, minlength=parts)) <= 1
