import shutil

import pytest

import mscgl
from tests.shops import learn_shop, products
from tests.streams import write_text_encoder


@pytest.fixture(scope="session")
def learned_shop(tmp_path_factory):
    """A folder with `shop` and `run`: two departments, with columns, and with no Kettles yet."""
    folder = tmp_path_factory.mktemp("shop")
    encoder = write_text_encoder(folder / "bert")
    learn_shop(folder, products(without=["Kettles"]), encoder, column=["brand", "price"])
    return folder


@pytest.fixture
def run(learned_shop, tmp_path):
    """A copy of that run, with no old data beside it."""
    return mscgl.load(shutil.copytree(learned_shop / "run", tmp_path / "run"))
