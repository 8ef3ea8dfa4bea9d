import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscgl.graphs.data.duplicates import Keys, column_keys, feature_keys
from tests.noisy_shop import titles

NAMES = list(dict.fromkeys(titles(300, 0)["text"]))


def groups(texts=None, cells=None, contents=None):
    count = len(texts or cells or contents)
    return Keys.of(cells, texts, np.array(contents or [0] * count, np.uint64)).groups()


@pytest.mark.parametrize(
    "forms",
    [
        ["{}", "{}", "{}"],
        ["{} 250 g", "{} 500g", "{}, 1.5 kg", "{} 6 x 330 ml"],
        ["{} - S", "{} - M", "{} - XL", "{} - Extra Large"],
        ["{}, klein", "{}, mittel", "{}, sehr groß"],
        ["Petit {}", "Moyen {}", "Géant {}"],
        ["{}", "{} (Family Box)", "{} (Trial Tin)"],
        ["{}小号", "{}中号", "{}大号"],
        [f"{{}} {colour} {size}" for colour in ("rot", "blau") for size in ("kurz", "lang")],
    ],
)
def test_a_products_forms_are_one_group_and_no_two_products_are(forms):
    found = groups([form.format(name) for name in NAMES for form in forms]).reshape(len(NAMES), -1)
    assert (found == found[:, :1]).all()
    assert len(np.unique(found)) >= 0.99 * len(NAMES)


def test_flavours_that_only_some_products_share_and_a_template_merge_nothing():
    flavoured = [
        f"{name} {flavour}"
        for at, name in enumerate(NAMES)
        for flavour in ["plum", "lime", "fig"][at % 3 : at % 3 + 1 + (at < 60)]
    ]
    assert len(np.unique(groups(flavoured))) >= 0.99 * len(flavoured)
    assert (
        len(np.unique(groups([f"{kind} number {at}" for kind in ("mug", "pan") for at in range(100)]))) == 200
    )


def test_equal_cells_pictures_and_stems_chain_but_a_placeholder_joins_nothing():
    texts, cells = ["jug", "jug 2 l", "pot", "urn", "cup", ""], ["", "a", "a", "", "", ""]
    assert groups(texts, cells, [0, 0, 7, 7, 8, 0]).tolist() == [0, 0, 0, 0, 4, 5]
    assert len(np.unique(groups(NAMES, contents=[5] * len(NAMES)))) >= 0.99 * len(NAMES)


def test_features_and_cells_join_rows_only_where_they_could_tell_them_apart():
    random = np.random.default_rng(0)
    assert not feature_keys(random.integers(2, size=(50, 7)), telling=True).any()
    assert len(np.unique(feature_keys(random.normal(size=(50, 3)).repeat(2, axis=0), telling=True))) == 50
    coarse, fine = ([str(one) for one in random.integers(most, size=200)] for most in (5, 10**6))
    assert not column_keys([coarse, coarse[::-1]], np.arange(200)).any()
    assert len(np.unique(column_keys([coarse * 2, fine * 2], np.arange(400)))) == 200


@given(st.lists(st.text("ab 1,É中", max_size=6), min_size=1, max_size=30), st.randoms())
def test_the_order_of_the_rows_does_not_matter(texts, random):
    order = random.sample(range(len(texts)), len(texts))
    shuffled = groups([texts[at] for at in order])
    assert pd.factorize(groups(texts)[order])[0].tolist() == pd.factorize(shuffled)[0].tolist()
