import gzip
import json

import pytest
from typer.testing import CliRunner

from mscgl.base.errors import InputError
from mscgl.cli.importing import app
from mscgl.graphs.folders.reading import read_stream
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.importers.amazon_records import plain
from mscgl.importing import import_amazon

CLASSES = ["Pots & Pans", "Knives"]


def product(at, year=2018, site="https://pictures.invalid"):
    """Product `at` is viewed with the next one and bought with the one after."""
    asin, title, url = f"{at:010}", f"Item {at}", f"{site}/grey/{at}.png"
    path = ["Home", CLASSES[at % 2], f"Size {at % 3}"]
    viewed, bought = [f"{at + 1:010}"], [f"{at + 2:010}"]
    if year == 2014:
        related = {"also_viewed": viewed, "also_bought": bought}
        paths = [["Tools", "Other"], path] if at % 5 == 0 else [path]
        return {"asin": asin, "title": title, "categories": paths, "related": related, "imUrl": url}
    if year == 2018:
        path[1] = path[1].replace("&", "&amp;") if at % 4 else path[1]
        links = {"also_view": viewed, "also_buy": bought}
        return {"asin": asin, "title": title, "category": path, "imageURLHighRes": [url], **links}
    images = [{"large": url, "variant": "MAIN", "hi_res": None}]
    return {
        "parent_asin": asin,
        "title": title,
        "categories": path,
        "images": images,
        "bought_together": None,
    }


def write(path, records, spell=json.dumps):
    content = "".join((one if isinstance(one, str) else spell(one)) + "\n" for one in records).encode()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def run(tmp_path, records, **options):
    imported = import_amazon(write(tmp_path / "meta_Home.json", records), tmp_path / "out", **options)
    return read_stream(imported, DataSettings(), 0)[0], "\n".join(imported.tasks[0].notes)


@pytest.mark.parametrize(("year", "name"), [(2014, "a.json.gz"), (2018, "a.json"), (2023, "a.jsonl.gz")])
def test_the_three_layouts_give_the_same_task(tmp_path, shop, year, name):
    records = [product(at, year, shop.url) for at in range(24)]
    path = write(tmp_path / name, records, repr if year == 2014 else json.dumps)
    import_amazon(path, tmp_path / "out")
    assert not shop.requests
    (task,) = read_stream(
        import_amazon(path, tmp_path / "out", download=True, overwrite=True), DataSettings(), 0
    )
    assert (task.name, task.ids[7], task.to_encode["text"].values[7]) == ("1-a", "0000000007", "Item 7")
    assert task.split.class_counts == dict.fromkeys(CLASSES, 12)
    assert len(set(task.to_encode["image"].keys)) == 24
    assert task.edges.T.tolist() == ([] if year == 2023 else [[at, at + 1] for at in range(23)])


def test_flaws_are_mended_or_dropped_and_each_is_reported(tmp_path):
    records = [product(at) for at in range(24)]
    records[0] |= {
        "title": '<span class="a-size-medium"',
        "brand": "Acme",
        "description": ["A <b>pot</b>", ""],
    }
    records[1]["title"] = None
    records[2]["category"] = ["Home", "Rare"]
    records[3]["category"] = []
    records += [product(1) | {"also_view": ["0000000020"]}, {"title": "no id"}, "{'asin': print(1)}", ""]
    task, notes = run(tmp_path, records)
    assert task.to_encode["text"].values[:2] == ["Acme. A pot", "Item 1"]
    assert task.split.class_counts == dict.fromkeys(CLASSES, 11)
    assert [1, 20] in task.edges.T.tolist()
    for note in (
        "1 unreadable line: 27",
        "1 line with no id: 26",
        "1 line with a duplicate id",
        "1 product with no title",
        "1 product with no category",
        "Rare (1)",
        "1 link to products that are not in the file",
    ):
        assert note in notes


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Salt &amp;amp; pepper&nbsp;&#39;s", "Salt & pepper 's"),
        ("a<br/>b <script>x < y</script><!-- c -->", "a b"),
        ("size < 5 or > 7, <M fits, R&D, Arts&notes", "size < 5 or > 7, <M fits, R&D, Arts&notes"),
        ("half an emoji \ud83d", "half an emoji"),
    ],
)
def test_html_is_removed_and_text_is_kept(html, text):
    assert plain(html) == text


def test_options_choose_the_edges_the_level_and_the_size(tmp_path):
    records = [product(at) for at in range(25)]
    task, notes = run(tmp_path, records, edges="also-bought", level=3, classes=2)
    assert task.edges.T.tolist() == [[at, at + 2] for at in range(23)]
    assert task.split.class_counts == {"Size 0": 9, "Size 1": 8}
    assert "not among the 2 largest, whose products are kept unlabelled: Size 2 (8)" in notes
    task, _ = run(tmp_path, records, max_products=23, overwrite=True)
    assert (task.ids[0], len(task.ids), task.edges.shape[1]) == ("0000000001", 23, 22)
    task, _ = run(tmp_path, records, edges="also-viewed,also-bought", overwrite=True)
    assert {kind: edges.shape[1] for kind, edges in task.links.by_kind.items()} == {
        "also-bought": 23,
        "also-viewed": 24,
    }


def test_strays_from_another_department_do_not_decide_the_level(tmp_path):
    strays = [product(at) | {"category": ["Books"]} for at in range(200, 208)]
    assert run(tmp_path, [*map(product, range(200)), *strays])[0].split.classes == ("Knives", "Pots & Pans")


def test_co_review_links_what_one_person_reviewed(tmp_path):
    reviews = [{"user_id": "ann", "asin": "variant", "parent_asin": f"{at:010}"} for at in (1, 5, 5, 9, 99)]
    reviews += [{"reviewerID": "bob", "asin": f"{at:010}"} for at in (2, 3)]
    path = write(tmp_path / "reviews.jsonl.gz", reviews)
    task, _ = run(tmp_path, [product(at, 2023) for at in range(24)], reviews=path)
    assert task.edges.T.tolist() == [[1, 5], [1, 9], [2, 3], [5, 9]]
    with pytest.raises(InputError, match="line 1: is a review"):
        import_amazon(path, tmp_path / "other")


def test_later_files_are_numbered_after_the_streams_tasks(tmp_path):
    files = [str(write(tmp_path / f"meta_{name}.json.gz", map(product, range(16)))) for name in "CBA"]
    for some in (files[:2], files[2:]):
        result = CliRunner().invoke(app, ["amazon", *some, "--out", str(tmp_path / "out")])
        assert "8  Pots & Pans" in result.output
    assert [task.name for task in read_stream(tmp_path / "out", DataSettings(), 0)] == ["1-C", "2-B", "3-A"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"id,title\n1,a\n", "line 1: expected one"),
        (lambda: b'{"id": 1}\n', "no line has an `asin`"),
        (lambda: json.dumps(product(1)).encode(), "no category level has two classes"),
        (lambda: gzip.compress(json.dumps(product(1)).encode())[:-12], "damaged or cut short"),
        (lambda: gzip.compress(b"x" * 2**20) * 17, "line 1: longer than the limit"),
        (lambda: gzip.compress(b" " * 2**20 + b"\n") * 4000, "unpacks past the limit"),
    ],
)
def test_a_bad_file_is_refused_and_the_good_one_before_it_is_not_written(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content())
    files = [write(tmp_path / "good.json", map(product, range(16))), tmp_path / "bad.json"]
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        import_amazon(files, tmp_path / "out")
    assert not (tmp_path / "out").exists()
