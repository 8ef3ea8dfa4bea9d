"""Each family of model gives what its own library gives."""

import io
import json
import shutil
from unittest import mock

import numpy as np
import pytest
import sentencepiece
import torch
import transformers as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file

from mscgl.base.errors import InputError
from mscgl.graphs.encoders.features import EncoderSettings, Parcel, encode_parcel, source_for
from mscgl.graphs.encoders.files import encoder_folder, pin
from mscgl.graphs.encoders.precision import best_precision
from tests.streams import FILLERS, write_text_encoder

TEXTS = ["apple", "the old saw " * 3, "river " * 100_000, "pear plum", "saw"]
TINY = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
READER = TINY | {"vocab_size": 64, "max_position_embeddings": 32, "eos_token_id": 3, "bos_token_id": 2}
VIEWER = TINY | {"image_size": 16, "patch_size": 8}


@pytest.fixture
def bert(tmp_path):
    torch.manual_seed(0)
    return write_text_encoder(tmp_path / "bert")


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def source_of(folder, **settings):
    return source_for("text", EncoderSettings(text=str(folder), max_tokens=32, **settings))


def encode(source, items=TEXTS, kind="text", precision="float32"):
    return encode_parcel(Parcel(kind, source, items, precision, gpu=False)).features


def tokens(folder, text, **options):
    tokenizer = tf.AutoTokenizer.from_pretrained(folder)
    return tokenizer(text[:999], truncation=True, max_length=32, return_tensors="pt", **options).input_ids


def states(folder, prompt="", loader=tf.AutoModel):
    model = loader.from_pretrained(folder)
    return [model(tokens(folder, prompt + text)).last_hidden_state[0] for text in TEXTS]


def assert_same(features, expected):
    np.testing.assert_allclose(features, torch.stack(list(expected)).detach(), atol=3e-3)


def declare(folder, *kinds, **pooling):
    paths = ["", *(f"{at}_{kind}" for at, kind in enumerate(kinds, 1))]
    types = [f"sentence_transformers.models.{kind}" for kind in ("Transformer", *kinds)]
    write(folder / "modules.json", [{"path": p, "type": t} for p, t in zip(paths, types, strict=True)])
    write(folder / "1_Pooling/config.json", pooling)


def add_dense(folder, activation):
    layer = torch.nn.Linear(16, 6)
    write(folder / "2_Dense/config.json", {"activation_function": f"torch.nn.modules.{activation}"})
    save_file({f"linear.{k}": v for k, v in layer.state_dict().items()}, folder / "2_Dense/model.safetensors")
    return layer


def save(model, folder):
    """In place of the BERT, whose tokenizer stays."""
    model.eval().save_pretrained(folder)
    write(folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer"})
    return model


def test_a_plain_model_is_mean_pooled_and_long_text_is_cut(bert):
    expected = [one.mean(0) for one in states(bert)]
    assert_same(encode(source_of(bert)), expected)
    weights = load_file(bert / "model.safetensors")
    older = {
        "bert." + name.replace("Norm.weight", "Norm.gamma"): one.clone() for name, one in weights.items()
    }
    save_file(older, bert / "model.safetensors")
    assert_same(encode(source_of(bert)), expected)


def test_a_source_of_version_0_1_ignores_what_the_model_declares(bert):
    declare(bert, "Pooling", "Dense", "Normalize", pooling_mode_cls_token=True)
    stored = pin(str(bert)).model_copy(update={"max_tokens": 128})
    add_dense(bert, "activation.Tanh")
    assert_same(encode(stored), [one.mean(0) for one in states(bert)])


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda x: x[0]),
        ({"pooling_mode": "lasttoken"}, lambda x: x[-1]),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, lambda x: x.mean(0) * len(x) ** 0.5),
        ({"pooling_mode_mean_tokens": True, "include_prompt": False}, lambda x: x[3:].mean(0)),
        (
            {"pooling_mode_weightedmean_tokens": True},
            lambda x: sum(n * row for n, row in enumerate(x, 1)) / sum(range(len(x) + 1)),
        ),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda x: torch.cat([x.amax(0), x.mean(0)]),
        ),
    ],
)
def test_declared_pooling_and_prompts_are_honoured(bert, pooling, pool):
    declare(bert, "Pooling", **pooling)
    prompts = {"prompts": {"query": "river ", "document": "the old "}, "default_prompt_name": "document"}
    write(bert / "config_sentence_transformers.json", prompts)
    assert_same(encode(source_of(bert)), map(pool, states(bert, "the old ")))


def test_e5_gets_its_prompt_unless_another_is_given(bert):
    e5 = shutil.copytree(bert, bert.with_name("e5-small-v2"))
    sources = source_of(bert), source_of(e5), source_of(e5, prompt="")
    assert [source.prompt for source in sources] == ["", "query: ", ""]


def test_sentence_t5_has_no_decoder_and_ends_in_a_dense_layer(bert):
    config = tf.T5Config(vocab_size=64, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    save(tf.T5EncoderModel(config), bert)
    declare(bert, "Pooling", "Dense", "Normalize", pooling_mode_mean_tokens=True)
    dense = add_dense(bert, "activation.Tanh")
    expected = [dense(one.mean(0)).tanh() for one in states(bert, loader=tf.T5EncoderModel)]
    source = source_of(bert)
    assert_same(encode(source), [one / one.norm() for one in expected])
    add_dense(bert, "linear.Identity")
    with pytest.raises(InputError, match="files have changed"):
        encoder_folder(source)


def test_a_module_that_cannot_be_honoured_is_refused(bert):
    declare(bert, "Pooling", "LSTM")
    with pytest.raises(InputError, match="2_LSTM is not supported"):
        source_of(bert)
    declare(bert, "Pooling", "Dense")
    with pytest.raises(InputError, match=r"needs 2_Dense/config\.json"):
        source_of(bert)
    (bert / "modules.json").write_text("[1")
    with pytest.raises(InputError, match="damaged"):
        source_of(bert)


def see(folder, **sizes):
    """A picture's features, and its pixels as the model should get them."""
    write(
        folder / "preprocessor_config.json", {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2] * 3} | sizes
    )
    pixels, file = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    scaled = (torch.tensor(pixels) / 255 - torch.tensor([0.4, 0.5, 0.6])) / 0.2
    return encode(pin(str(folder)), [file.getvalue()], "image"), scaled.permute(2, 0, 1)[None]


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_either_tower_of_a_model_of_both(bert, family):
    config = getattr(tf, f"{family}Config")(text_config=READER, vision_config=VIEWER, projection_dim=6)
    model = save(getattr(tf, f"{family}Model")(config), bert)
    features, pixels = see(bert, size={"height": 16, "width": 16})
    padding = "max_length" if family == "Siglip" else False
    expected = [model(tokens(bert, text, padding=padding), pixels) for text in TEXTS]
    for found, rows in (
        (features, expected[0].image_embeds),
        (encode(source_of(bert)), [one.text_embeds[0] for one in expected]),
    ):
        assert_same(found / np.linalg.norm(found, axis=1, keepdims=True), rows)


def test_siglip_reads_its_sentencepiece_vocabulary_or_says_all_that_it_needs(tmp_path, monkeypatch):
    model = save(tf.SiglipModel(tf.SiglipConfig(text_config=READER, vision_config=VIEWER)), tmp_path)
    with (tmp_path / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(FILLERS), model_writer=file, model_type="char", minloglevel=2
        )
    tf.SiglipTokenizer(str(tmp_path / "spiece.model")).save_pretrained(tmp_path)
    with monkeypatch.context() as patch:
        needs = ImportError("\nIt requires a library. See the\ninstructions.\n\nMore")
        patch.setattr(tf.AutoTokenizer, "from_pretrained", mock.Mock(side_effect=needs))
        with pytest.raises(InputError, match=r"It requires a library\. See the instructions\.$"):
            encode(source_of(tmp_path))
    expected = [model.text_model(tokens(tmp_path, text, padding="max_length")) for text in TEXTS]
    assert_same(encode(source_of(tmp_path)), [one.pooler_output[0] for one in expected])


def test_dinov2_and_a_vit_with_no_pooler_give_their_first_token(tmp_path):
    model = save(tf.Dinov2Model(tf.Dinov2Config(**VIEWER | {"image_size": 32})), tmp_path / "dino")
    features, pixels = see(
        tmp_path / "dino", size={"shortest_edge": 20}, crop_size={"height": 16, "width": 16}
    )
    assert_same(features, model(pixels).pooler_output)
    model = save(tf.ViTForImageClassification(tf.ViTConfig(**VIEWER)), tmp_path / "vit")
    features, pixels = see(tmp_path / "vit", size=16)
    assert_same(features, model.vit(pixels).last_hidden_state[:, 0])


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A BERT of a real one's width, by both of the ways to run it."""
    folder = write_text_encoder(tmp_path_factory.mktemp("wide"), width=384)
    return source_of(folder), pin(str(folder))


@given(st.lists(st.lists(st.sampled_from(FILLERS), max_size=35).map(" ".join), min_size=2, max_size=60))
def test_a_texts_features_are_the_same_in_any_batch(wide, texts):
    for source in wide:
        for precision in {"float32", best_precision("cpu")}:
            together, alone = (encode(source, some, precision=precision)[-1] for some in (texts, texts[-1:]))
            assert np.linalg.norm(together - alone) <= 2e-4 * np.linalg.norm(alone.astype(float))
