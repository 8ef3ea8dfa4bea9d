import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from mscgl.base.errors import InputError
from mscgl.graphs import arrays
from mscgl.graphs.encoders.features import (
    Batch,
    EncoderSettings,
    encode_batch,
    encode_graph,
    encode_task,
    release_encoders,
    source_for,
)
from mscgl.graphs.encoders.files import pin
from mscgl.graphs.folders.reading import read_graph, read_task
from mscgl.graphs.folders.settings import DataSettings
from tests.streams import make_task, write_task, write_text_encoder


@pytest.fixture
def settings(encoders, tmp_path):
    return EncoderSettings(**encoders, cache=str(tmp_path / "cache"), batch_size=10)


@pytest.fixture
def raw(tmp_path):
    return read_task(write_task(tmp_path / "task", nodes=32, raw=("text", "image")), DataSettings(), 0)


def features(task):
    return {name: modality.features.tobytes() for name, modality in task.training.graph.modalities.items()}


class Counting:
    """A mapper that sends its work through pickle, as a cluster does, and may be interrupted."""

    def __init__(self, stop_at=None):
        self.items, self.stop_at = 0, stop_at

    def __call__(self, function, batches):
        for batch in batches:
            if self.items == self.stop_at:
                raise KeyboardInterrupt
            self.items += len(batch.items)
            function, batch = pickle.loads(pickle.dumps((function, batch)))
            yield function(batch)


def test_fresh_resumed_and_cached_runs_give_the_same_bytes(raw, settings, tmp_path):
    fresh, resumed, cached = Counting(), Counting(), Counting()
    other = settings.model_copy(update={"cache": str(tmp_path / "other"), "batch_size": 7})
    expected = features(encode_task(raw, other, fresh))
    with pytest.raises(KeyboardInterrupt):
        encode_task(raw, settings, Counting(stop_at=20))
    shown = []
    assert features(encode_task(raw, settings, resumed, lambda *step: shown.append(step))) == expected
    assert features(encode_task(raw, settings, cached)) == expected
    assert (resumed.items, cached.items) == (fresh.items - 20, 0)
    assert shown[:3] == [("Encoding pictures", done, 32) for done in (20, 30, 32)]


def test_a_damaged_shard_is_encoded_again(raw, settings):
    expected = features(encode_task(raw, settings))
    cut, flipped, *_ = settings.cache_folder.glob("features/image-*/*.npz")
    cut.write_bytes(cut.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[-150] ^= 1
    flipped.write_bytes(content)
    again = Counting()
    assert features(encode_task(raw, settings, again)) == expected
    assert again.items in (12, 20)


def test_cached_data_imports_no_model_library(raw, settings):
    encode_task(raw, settings)
    script = (
        "import sys; from mscgl.graphs.folders.reading import *;"
        "from mscgl.graphs.encoders.features import *;"
        "settings = EncoderSettings.model_validate_json(sys.argv[2]);"
        "encode_task(read_task(sys.argv[1], DataSettings(), 0), settings);"
        "sys.exit(bool({'torch', 'timm', 'transformers'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", script, raw.folder, settings.model_dump_json()], check=True)


def test_text_features_are_the_mean_of_the_last_layer_and_long_text_is_cut(settings):
    from transformers import AutoModel, AutoTokenizer

    texts = ["apple", "the old saw " * 3, "river " * 100_000, "pear plum"]
    encoded = encode_batch(Batch("text", source_for("text", settings), texts))
    tokenizer, model = AutoTokenizer.from_pretrained(settings.text), AutoModel.from_pretrained(settings.text)
    for text, row in zip(texts, encoded, strict=True):
        tokens = tokenizer(text[:999], truncation=True, max_length=32, return_tensors="pt")
        assert tokenizer.unk_token_id not in tokens["input_ids"]
        assert np.allclose(row, model(**tokens).last_hidden_state[0].mean(0).detach(), atol=0.03)


def test_loading_an_encoder_leaves_the_random_numbers_alone(raw, settings):
    release_encoders()
    before = torch.get_rng_state()
    encode_task(raw, settings)
    assert torch.equal(torch.get_rng_state(), before)


def test_prediction_uses_the_stored_encoders_and_zeroes_what_is_missing(raw, settings, tmp_path):
    learned = encode_task(raw, settings).training.graph.modalities
    sources = {name: modality.source for name, modality in learned.items()}
    Image.new("RGB", (3000, 1), "red").save(tmp_path / "thin.png")
    (tmp_path / "nodes.csv").write_text("id,text,image\na,,task/pictures/3.png\nb,,\nc,,thin.png\n")
    np.save(tmp_path / "unrelated.npy", np.zeros(1))
    elsewhere = EncoderSettings(text="not/used", image="not/used", cache=settings.cache)
    image, text = encode_graph(
        read_graph(tmp_path, DataSettings(), sources), sources, elsewhere
    ).modalities.values()
    assert np.array_equal(image.features[0], learned["image"].features[3])
    assert image.missing.tolist() == (~image.features.any(axis=1)).tolist() == [False, True, False]
    assert text.missing.all()
    assert np.array_equal(text.features, np.zeros((3, 16)))
    (tmp_path / "nodes.csv").write_text("id,text\na,apple\n")
    with pytest.raises(InputError, match="learned with a column 'image'"):
        encode_graph(read_graph(tmp_path, DataSettings(), sources), sources, elsewhere)


def test_the_cache_follows_the_encoders_files_and_the_token_limit(raw, settings, tmp_path):
    own = settings.model_copy(update={"text": str(shutil.copytree(settings.text, tmp_path / "bert"))})
    first = encode_task(raw, own)
    stored = first.training.graph.modalities["text"].source
    shorter = Counting()
    encode_task(raw, own.model_copy(update={"max_tokens": 8}), shorter)
    assert shorter.items == len(set(raw.to_encode["text"].values))
    write_text_encoder(own.text, seed=1)
    assert features(encode_task(raw, own))["text"] != features(first)["text"]
    release_encoders()
    with pytest.raises(InputError, match="files have changed"):
        encode_batch(Batch("text", stored, ["apple"]))


def test_an_unusable_encoder_gets_its_cause(settings, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").touch()
    for name, cause in ((tmp_path, "pickles are not loaded"), (tmp_path / "absent", "no such folder")):
        with pytest.raises(InputError, match=cause):
            pin(str(name))
    with pytest.raises(InputError, match="cannot be loaded as a timm picture model"):
        encode_batch(Batch("image", pin(settings.text), [b""]))
    deeper = shutil.copytree(settings.text, tmp_path / "deeper")
    config = json.loads((deeper / "config.json").read_text()) | {"num_hidden_layers": 2}
    (deeper / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"no weights for encoder\.layer\.1"):
        encode_batch(Batch("text", pin(str(deeper)), ["apple"]))


def test_a_downloaded_encoder_is_found_without_the_network(encoders, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--timm--tiny", "a" * 40
    shutil.copytree(encoders["image"], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="encoder timm/other: not a folder, not downloaded before"):
        pin("timm/other")
    monkeypatch.setattr("huggingface_hub.HfApi.repo_info", lambda *_, **__: pytest.fail("asked the hub"))
    source = source_for("image", EncoderSettings(image="tiny"))
    assert (source.encoder, source.revision) == ("timm/tiny", commit)


def test_large_results_are_mapped_from_disk(raw, settings, monkeypatch):
    small = encode_task(raw, settings)
    monkeypatch.setattr(arrays, "IN_MEMORY", 0)
    large = encode_task(raw, settings)
    assert isinstance(large.training.graph.modalities["text"].features.base, np.memmap)
    assert features(large) == features(small)


@pytest.mark.parametrize("dtype", ["u1", "?", ">f4", "f2"])
def test_ready_features_of_any_number_type_become_floats(tmp_path, dtype):
    np.save(tmp_path / "bits.npy", np.eye(16, 3).astype(dtype))
    bits = make_task(tmp_path, nodes=16).training.graph.modalities["bits"].features
    assert torch.tensor(bits).is_floating_point()
    assert np.array_equal(bits, np.eye(16, 3))
