import numpy as np
import pytest

import mscgl
from mscgl.runs.answering import Answerer
from mscgl.runs.inputs import UNLISTED
from mscgl.runs.snapshot import Encoding
from mscgl.trainers.inference.embedding import embed
from tests import shops
from tests.pictured_shop import products
from tests.streams import write_task


def embeddings(run, rows, task=None):
    snapshot = Answerer(run).snapshot()
    ((name, raw),) = snapshot.reader.read(rows, task, False, UNLISTED, False).offers[0].graphs.items()
    return embed(snapshot.predictor(name), snapshot.context(name, raw, Encoding(), []), 64)


def nearest(vectors):
    return (vectors @ vectors.T - 9 * np.eye(len(vectors))).argmax(axis=1)


def test_a_task_of_two_classes_tells_apart_kinds_that_it_never_learned(tmp_path):
    settings = {"members": ["words"]}
    run = shops.learn_shop(tmp_path, shops.products(), settings=settings, task=None, label="department")
    new = shops.products(seed=1)
    vectors = embeddings(run.folder, new[["sku", "title"]])
    assert (vectors.shape, vectors.dtype) == ((210, 64), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert np.linalg.matrix_rank(vectors - vectors.mean(axis=0), tol=0.01) == 64
    assert (new.kind.to_numpy()[nearest(vectors)] == new.kind).mean() > 0.75


def test_rows_of_nearly_the_same_features_are_nearest(tmp_path):
    folder = write_task(tmp_path / "task", nodes=200, widths={"text": 100})
    mscgl.learn(folder, tmp_path / "run", settings={"members": ["linear"]}, address="none", quiet=True)
    features = np.load(folder / "text.npy")
    features[100:] = features[:100] + np.random.default_rng(0).normal(0, 0.2, (100, 100))
    np.save(folder / "text.npy", features)
    assert nearest(embeddings(tmp_path / "run", folder))[100:].tolist() == list(range(100))


@pytest.mark.parametrize("some", [slice(5, 6), slice(3, 30, 2)])
def test_a_row_is_the_same_in_any_batch_whatever_it_is_linked_to(pictured_shop, some):
    run = pictured_shop.run
    rows, task = products(40, seed=3).drop(columns=["kind", "photo"]), mscgl.load(run).tasks[0]
    rows.loc[5, ["title", "brand"]] = ""
    np.testing.assert_allclose(
        embeddings(run, rows[some], task), embeddings(run, rows, task)[some], atol=1e-3
    )
