"""One contract for every member, and what is particular to some."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mscgl.graphs.data.columns import Column
from mscgl.graphs.data.context import GraphContext
from mscgl.graphs.data.interactions import USERS
from mscgl.graphs.data.links import Links, undirected
from mscgl.graphs.data.task import (
    NO_LABELS,
    Graph,
    Labelled,
    Modality,
    Source,
    Task,
    TrainingTask,
    UpdateBatch,
)
from mscgl.models.linear import pairs, ridge
from mscgl.models.linear.logistic import centred_logits
from mscgl.models.linear.sums import one_hot
from mscgl.plugins import check_member
from mscgl.trainers.members.member import SourceModel
from mscgl.trainers.members.registry import MEMBERS
from mscgl.trainers.stacking.out_of_fold import stacking_rows
from tests.learning import learn_inline
from tests.shops import products
from tests.structures import rings

pytestmark = pytest.mark.usefixtures("few_trees")

FOR_THE_SHOP = [name for name in MEMBERS.own if name not in ("fields", "prior")]  # test_targets.py has those
FITTED = [name for name in FOR_THE_SHOP if not MEMBERS[name].searched]


def shop(rows=30, seed=0, signal=3):
    """A task in which text, features, columns and two kinds of link each tell the class."""
    table, random = (
        products(rows, seed, only=["Mugs", "Pans", "Knives", "Seeds"]),
        np.random.default_rng(seed),
    )
    classes, labels = np.unique(table["kind"].tolist(), return_inverse=True)
    centres, count = np.random.default_rng(99).normal(size=(4, 40)) * signal / 40**0.5, len(table)
    ends = random.integers(count, size=(2, 12 * count))
    alike = labels[ends[0]] == labels[ends[1]]
    links = Links.joined([Links.of(ends[:, alike], "alike"), Links.of(ends[:, :40], "any")]).tidy(False)
    fans = 10 * labels[:, None] + np.random.default_rng(seed).integers(16, size=(count, 6))
    graph = Graph(
        table["sku"].tolist(),
        {"text": Modality((centres[labels] + random.normal(size=(count, 40))).astype(np.float32), Source())},
        links,
        table["title"].tolist(),
        {name: table[name].tolist() for name in ("brand", "price")},
        users=sparse.csr_array(
            (np.ones(6 * count), (np.arange(count).repeat(6), fans.ravel())), (count, USERS)
        ),
    )
    names = Graph(list(classes), {"text": Modality(centres, Source())}, texts=list(classes))
    train, val = (Labelled(nodes, labels[nodes]) for nodes in np.split(np.arange(count), [2 * count // 3]))
    return TrainingTask("shop", graph, tuple(classes), train, val, names)


def fit(name, task, source_models=()):
    return MEMBERS[name].fit(task, source_models, task.train + task.val)


def accuracy(logits, labels):
    return max((one.argmax(axis=1) == labels).mean() for one in centred_logits(logits))


@pytest.fixture(scope="module", params=FOR_THE_SHOP)
def member(request, tmp_path_factory):
    """Learned, stored and loaded again."""
    settings = {"members": list(dict.fromkeys([request.param, "linear"])), "training.epochs": 30}
    settings["search.space.depth"] = 2  # a deeper stack of so few units learns from some seeds only
    store = learn_inline(tmp_path_factory.mktemp("run"), [Task(shop(), np.empty(0, np.int64), ())], settings)
    return MEMBERS[request.param](store.member("shop", request.param))


def test_it_answers_unseen_rows_from_its_arrays_alone(member):
    new = shop(seed=1)
    assert (
        accuracy(member.decision_function(GraphContext(new.graph, new.train), new.val.nodes), new.val.labels)
        > 0.7
    )


def test_its_answer_depends_on_neither_order_nor_strangers_nor_the_rows_own_label(member):
    new = shop(seed=1)
    known, count = new.train + new.val, len(new.graph.ids)
    whole = centred_logits(member.decision_function(GraphContext(new.graph, known), np.arange(count)))
    order = np.arange(count)[::-1] if member.reach else np.array([7, 0, 3])
    graph = new.graph.of(order).followed_by(shop(seed=2).graph)
    labels = np.where(order == 0, (known.labels[0] + 1) % 4, known.labels[order])
    row = np.flatnonzero(order == 0)
    again = centred_logits(
        member.decision_function(GraphContext(graph, Labelled(np.arange(len(order)), labels)), row)
    )
    np.testing.assert_allclose(again, whole[:, :1], atol=1e-3)


@pytest.mark.parametrize("name", FITTED)
def test_it_passes_the_public_check(name):
    check_member(MEMBERS[name], shop())


def test_it_answers_a_row_that_lacks_everything(member):
    missing = Modality(np.zeros((1, 40), np.float32), Source(), np.ones(1, bool))
    assert np.isfinite(
        member.decision_function(GraphContext(Graph(["a"], {"text": missing}, texts=[""])), np.arange(1))
    ).all()


@pytest.mark.parametrize("name", FITTED)
def test_it_stores_no_more_for_the_same_rows_twice(name):
    """So no array has an entry for each row. Sparse weights may fill up, to one for each key and class."""
    once = shop(60)
    train, val = (
        part + Labelled(240 + part.nodes, part.labels, part.groups) for part in (once.train, once.val)
    )
    graph = once.graph.followed_by(once.graph)
    links = Links.joined([graph.links, replace(graph.links, index=240 + graph.links.index)])
    graph = replace(graph, links=links)
    few, many = (
        fit(name, task).weights.arrays for task in (once, replace(once, graph=graph, train=train, val=val))
    )
    for key in few.keys() & many.keys():
        if key.endswith((".values", ".classes")):
            assert many[key].size <= 4 * len(few["keys"])
        elif name == "trees":
            assert many[key].size < 1.5 * few[key].size
        elif many.keys() == few.keys() and (key not in ("means", "squares") or "pairs" not in few):
            assert many[key].shape == few[key].shape, key
    assert many.keys() - few.keys() <= {"pairs", "axes.text"}


@pytest.mark.parametrize("name", FITTED)
def test_its_held_out_logits_know_nothing_of_a_rows_own_group(name):
    once, random = shop(25), np.random.default_rng(0)
    labels, nodes = np.tile(random.permutation((once.train + once.val).labels), 3), np.arange(300)
    rows, graph = Labelled(nodes, labels, nodes % 100), once.graph.of(np.arange(100))
    twins = undirected(np.array([nodes, (nodes + 100) % 300]))
    graph = replace(graph.followed_by(graph).followed_by(graph), links=Links(twins))
    task = replace(once, graph=graph, train=rows.of(rows.groups < 70), val=rows.of(rows.groups >= 70))
    assert accuracy(fit(name, task).held_out, labels) < 0.42


@pytest.mark.parametrize("name", FITTED)
def test_its_held_out_logits_know_nothing_of_labels_that_are_noise(name):
    task, random = shop(50), np.random.default_rng(0)
    train, val = (Labelled(part.nodes, random.permutation(part.labels)) for part in (task.train, task.val))
    task = replace(task, train=train, val=val)
    assert accuracy(fit(name, task).held_out, stacking_rows(task).labels) < 0.36


@pytest.mark.parametrize("name", FITTED)
def test_it_takes_in_a_new_class_and_keeps_the_old(name):
    task, new = shop(), shop(seed=1)
    train, val = (part.of(part.labels < 3) for part in (task.train, task.val))
    old = replace(task, classes=task.classes[:3], train=train, val=val, names=task.names.of(np.arange(3)))
    batch = UpdateBatch(
        task.graph if MEMBERS[name].follows_links else task.graph.unlinked(),
        task.train.of(task.train.labels == 3),
        NO_LABELS,
        train if MEMBERS[name].follows_links else NO_LABELS,
        task.classes,
        task.names,
        known=task.train,
    )
    weights = MEMBERS[name](fit(name, old).weights).partial_fit(batch)
    arrays = safetensors.numpy.load(
        safetensors.numpy.save({key: one.copy(order="C") for key, one in weights.arrays.items()})
    )
    logits = MEMBERS[name](replace(weights, arrays=arrays)).decision_function(
        GraphContext(new.graph, new.train), new.val.nodes
    )
    assert accuracy(logits, new.val.labels) > 0.8


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("name", ["words", "linear"])
def test_a_related_earlier_task_makes_up_for_few_labels(name, renamed):
    earlier, task, new = (
        shop(150, signal=2),
        shop(2 if name == "words" else 6, seed=1, signal=2),
        shop(100, seed=2, signal=2),
    )
    earlier, task, new = (
        replace(one, graph=replace(one.graph, columns={}), names=None) for one in (earlier, task, new)
    )
    source_model = SourceModel(
        tuple(f"old {one}" * renamed or one for one in earlier.classes), fit(name, earlier).weights
    )
    alone, taught = (
        accuracy(
            MEMBERS[name](fit(name, task, source_models).weights).decision_function(
                GraphContext(new.graph), new.train.nodes
            ),
            new.train.labels,
        )
        for source_models in ([], [source_model])
    )
    assert taught > alone + 0.08


@pytest.mark.parametrize("width", [5, 50])
def test_ridge_leaves_each_row_out_exactly(width):
    random = np.random.default_rng(0)
    x, rows = random.normal(size=(20, width)).astype(np.float32), Labelled(np.arange(20), np.arange(20) % 3)
    others = rows.of(rows.nodes != 4)
    expected = np.linalg.solve(
        x[others.nodes].T @ x[others.nodes] + 2 * np.eye(width), x[others.nodes].T @ one_hot(others.labels, 3)
    )
    for trained in (rows, others):
        np.testing.assert_allclose(
            ridge.fit(x.__getitem__, trained, rows, 3, 2.0)[1][4], x[4] @ expected, atol=1e-4
        )


def test_neighbours_that_all_disagree_help():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    features = random.normal(size=(400, 8)) + 0.3 * labels[:, None]
    edges = undirected(2 * random.integers(200, size=(2, 2000)) + [[0], [1]])
    train, val = (Labelled(nodes, labels[nodes]) for nodes in np.split(np.arange(400), 2))
    task = TrainingTask(
        "task",
        Graph(list(map(str, range(400))), {"x": Modality(features, Source())}, Links(edges)),
        ("a", "b"),
        train,
        val,
    )
    own, links, votes = (accuracy(fit(name, task).held_out, labels) for name in ("linear", "links", "labels"))
    assert min(links, votes) > 0.9 > 0.75 > own


def test_links_find_what_only_a_product_of_features_says_on_a_graph_never_seen():
    task, other = (rings(seed=seed) for seed in range(2))
    links = MEMBERS["links"](fit("links", task.training).weights)
    labels = np.array([label == "b" for label in other.test_labels])
    assert (
        accuracy(links.decision_function(GraphContext(other.training.graph), other.test_nodes), labels) > 0.95
    )


@given(st.integers(1, 9), st.integers(0, 99))
def test_the_products_of_pairs_give_the_squared_cosine(width, seed):
    x = np.random.default_rng(seed).normal(size=(6, width)).astype(np.float32)
    unit, products = x / np.linalg.norm(x, axis=1, keepdims=True), pairs.products(x)
    np.testing.assert_allclose(products @ products.T, (unit @ unit.T) ** 2, atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("width", [1, 1000])
def test_features_that_never_vary_have_no_pairs(width):
    task = rings().training
    graph = replace(task.graph, modalities={"x": Modality(np.ones((600, width), np.float32), Source())})
    fitted = fit("links", replace(task, graph=graph))
    assert "pairs" not in fitted.weights.arrays and np.isfinite(fitted.held_out).all()


def test_words_need_no_spaces():
    kinds = [
        ["不锈钢保温杯", "陶瓷马克杯", "玻璃水杯"],
        ["男士运动鞋", "儿童跑步鞋", "真皮凉鞋"],
        ["หม้อหุงข้าว", "หม้อทอด", "หม้อต้มน้ำ"],
    ]
    texts = [f"{start}{name}" for start in ("新款", "特价", "ใหม่") for names in kinds for name in names] + [
        "茶杯",
        "拖鞋",
        "หม้อนึ่ง",
    ]
    rows = Labelled(np.arange(27), np.arange(27) // 3 % 3)
    task = TrainingTask(
        "task",
        Graph(list(map(str, range(30))), {}, texts=texts),
        ("a", "b", "c"),
        rows.of(rows.nodes < 18),
        rows.of(rows.nodes >= 18),
    )
    assert MEMBERS["words"](fit("words", task).weights).decision_function(
        GraphContext(task.graph), np.arange(27, 30)
    ).argmax(axis=1).tolist() == [0, 1, 2]


def test_a_column_is_read_as_shops_write_it():
    price, brand = (
        Column.fit("price", ["1,50 €", "2,00 €", "", "1.299,00 €", "n/a"]),
        Column.fit("brand", ["3M", "Acme", "7"]),
    )
    assert (price.mark, brand.knots) == (",", ())
    np.testing.assert_array_equal(price.ranks(["0,10", "99999999", "", "on request"]), [0, 1, np.nan, np.nan])
    assert len({*price.hashes(["2,00 €", "EUR 2"])}) == len({*brand.hashes(["ACME ", "acme"])}) == 1


@pytest.mark.parametrize(("width", "size"), [(200, 3), (8, 3), (8, 20)])
def test_ridge_leaves_each_group_out_exactly(width, size):
    random = np.random.default_rng(0)
    x, nodes = random.normal(size=(60, width)).astype(np.float32), np.arange(60)
    rows = Labelled(nodes, random.integers(3, size=60), random.permutation(nodes // size))
    out = rows.groups == 1
    weights = ridge.fit(x.__getitem__, rows.of(~out), rows.of(out), 3, 2.0)[0]
    held = ridge.fit(x.__getitem__, rows, rows, 3, 2.0)[1]
    np.testing.assert_allclose(held[out], x[out] @ weights, atol=2e-3)
