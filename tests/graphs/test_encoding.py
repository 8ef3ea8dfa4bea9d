import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

from mscgl.base.errors import InputError
from mscgl.graphs.data import arrays
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.cache import FeatureCache, erase_cached
from mscgl.graphs.encoders.features import (
    EncoderSettings,
    Parcel,
    encode_graph,
    encode_parcel,
    encode_task,
    release_encoders,
    source_for,
)
from mscgl.graphs.encoders.files import pin
from mscgl.graphs.encoders.precision import has_bf16
from mscgl.graphs.folders.reading import read_graph, read_task
from mscgl.graphs.folders.settings import DataSettings
from mscgl.runs.settings import run_settings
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


@pytest.mark.parametrize("damage", ["cut", "header", "page", "features"])
def test_a_damaged_cache_is_encoded_again(raw, settings, damage):
    task = encode_task(raw, settings)
    path = FeatureCache(settings.cache_folder).path
    content = bytearray(path.read_bytes())
    row = task.training.graph.modalities["image"].features[5].tobytes()
    at = {"header": 0, "page": 4096}.get(damage, content.index(row))
    content[at] ^= 0x55
    path.write_bytes(content[:5000] if damage == "cut" else content)
    again, healed = Counting(), Counting()
    assert features(encode_task(raw, settings, again)) == features(task)
    assert again.items == 1 if damage == "features" else again.items > 32
    encode_task(raw, settings, healed)
    assert healed.items == 0


def test_processes_share_the_cache_and_a_kill_leaves_whole_parcels(tmp_path):
    script = (
        "import sys, itertools, pathlib, numpy as np; from mscgl.graphs.encoders.cache import FeatureCache\n"
        "for n in itertools.count():\n"
        "    keys = [f'{sys.argv[2]} {n} {row}'.encode() for row in range(50)]\n"
        "    FeatureCache(pathlib.Path(sys.argv[1])).add(b's', keys, np.full((50, 384), n))\n"
        "    print(flush=True)"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, tmp_path, name], stdout=subprocess.PIPE)
        for name in "ab"
    ]
    for writer in writers:
        with writer:
            done = writer.stdout.read(10)
            writer.kill()
        assert len(done) == 10
    cache = FeatureCache(tmp_path)
    for name in "ab":
        ((keys, block),) = cache.find(b"s", [f"{name} 9 {row}".encode() for row in range(50)])
        assert (len(keys), block.min(), block.max()) == (50, 9, 9)
    with closing(sqlite3.connect(cache.path)) as database:
        assert database.execute("SELECT count(*) % 50 FROM features").fetchone() == (0,)


def test_erased_features_are_gone_from_the_file(raw, settings):
    pictures = encode_task(raw, settings).training.graph.modalities["image"]
    cache = FeatureCache(settings.cache_folder)
    cache.erase([raw.to_encode["image"].keys[0], pictures.keys[1].tobytes(), b""])
    content = cache.path.read_bytes()
    assert [row.tobytes() in content for row in pictures.features[:3]] == [False, False, True]


def test_erasing_a_task_leaves_no_byte_of_any_row(raw, settings, tmp_path):
    sources = {name: one.source for name, one in encode_task(raw, settings).training.graph.modalities.items()}
    cache = settings.cache_folder
    for name in ("features/text-of-version-1/shard.npz", "downloads/ab/ab.png", "encoders/kept"):
        (cache / name).parent.mkdir(parents=True)
        (cache / name).write_bytes(b"something")
    on_disk, imported = tmp_path / "blocks", tmp_path / "imported.png"
    on_disk.hardlink_to(FeatureCache(cache).path)
    imported.hardlink_to(cache / "downloads/ab/ab.png")
    assert not erase_cached(settings, {"ready": Source()})
    assert any(on_disk.read_bytes())
    assert erase_cached(settings, sources)
    assert [path.name for path in cache.rglob("*")] == ["encoders", "kept"]
    assert (set(on_disk.read_bytes()), imported.read_bytes()) == ({0}, b"something")
    assert not erase_cached(settings, sources)


def test_the_cache_is_private_even_if_it_was_not(raw, settings):
    path = FeatureCache(settings.cache_folder).path
    for _ in ("new", "open to all"):
        encode_task(raw, settings)
        assert [one.stat().st_mode & 0o777 for one in (path.parent, path)] == [0o700, 0o600]
        path.parent.chmod(0o755)
        path.chmod(0o644)


def test_a_cache_that_cannot_be_written_is_named_once_and_done_without(
    raw, settings, tmp_path, monkeypatch, capsys
):
    expected = features(encode_task(raw, settings))
    monkeypatch.setattr(arrays, "IN_MEMORY", 0)
    (tmp_path / "file").touch()
    assert features(encode_task(raw, settings.model_copy(update={"cache": f"{tmp_path}/file/c"}))) == expected
    assert capsys.readouterr().err.count("cannot use the feature cache") == 1


def test_without_the_cache_nothing_is_written(raw, settings):
    sources = {kind: source_for(kind, settings) for kind in raw.to_encode}
    graph = encode_graph(raw, sources, settings, cache=False)
    assert not settings.cache_folder.exists()
    assert graph.modalities["text"].features.tobytes() == features(encode_task(raw, settings))["text"]


def test_features_of_one_precision_do_not_stand_in_for_another(raw, settings, monkeypatch):
    found = []
    for precision in ("bfloat16", "float32", "bfloat16"):
        monkeypatch.setattr("mscgl.graphs.encoders.precision.best_precision", lambda _, p=precision: p)
        with monkeypatch.context() as patched:
            if precision == "bfloat16" and not has_bf16("cpu"):  # torch emulates it, and oneDNN may not
                patched.setattr("torch.backends.mkldnn.is_available", lambda: False)
            found.append(features(encode_task(raw, settings))["text"])
    assert found[0] == found[2] != found[1]


def test_a_bert_needs_no_model_library(raw, settings):
    script = (
        "import sys; from mscgl.graphs.encoders.features import *;"
        "settings = EncoderSettings.model_validate_json(sys.argv[1]);"
        "encode_names(['apple'], source_for('text', settings), settings);"
        "sys.exit(bool({'timm', 'transformers'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", script, settings.model_dump_json()], check=True)


def test_class_names_are_encoded_as_the_text_is(raw, settings, tmp_path):
    task = encode_task(raw, settings).training
    (name, modality), *others = task.names.modalities.items()
    assert (name, others, modality.source) == ("text", [], task.graph.modalities["text"].source)
    assert task.names.texts == list(task.classes)
    expected = encode_parcel(Parcel("text", modality.source, list(task.classes))).features
    assert np.allclose(modality.features, expected, atol=0.05)
    assert make_task(tmp_path / "ready").training.names is None


def test_with_no_encoder_the_texts_and_their_keys_are_still_there(raw, settings):
    task = encode_task(raw, settings.model_copy(update={"text": "none", "image": "none"})).training
    assert [one.features.shape for one in task.graph.modalities.values()] == [(32, 0)] * 2
    assert task.graph.texts == raw.to_encode["text"].values and task.names.texts == list(task.classes)
    assert task.graph.modalities["image"].keys.all() and not settings.cache_folder.exists()


def test_no_gpu_for_trials_means_none_for_encoders():
    assert run_settings().encoders.gpu
    assert not run_settings(settings=["resources.gpus_per_trial=0"]).encoders.gpu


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
    graph = encode_graph(read_graph(tmp_path, DataSettings(), sources), sources, elsewhere)
    assert graph.modalities["image"].missing.tolist() == [True]
    (tmp_path / "nodes.csv").write_text("id,title\na,apple\n")
    with pytest.raises(InputError, match="learned with a column 'image'"):
        encode_graph(read_graph(tmp_path, DataSettings(), sources), sources, elsewhere)


def test_the_cache_follows_the_encoders_files_and_the_token_limit(raw, settings, tmp_path):
    own = settings.model_copy(update={"text": str(shutil.copytree(settings.text, tmp_path / "bert"))})
    first = encode_task(raw, own)
    stored = first.training.graph.modalities["text"].source
    shorter = Counting()
    encode_task(raw, own.model_copy(update={"max_tokens": 8}), shorter)
    assert shorter.items == len({*raw.to_encode["text"].values, *first.training.classes})
    write_text_encoder(own.text, seed=1)
    assert features(encode_task(raw, own))["text"] != features(first)["text"]
    release_encoders()
    with pytest.raises(InputError, match="files have changed"):
        encode_parcel(Parcel("text", stored, ["apple"]))


def test_an_unusable_encoder_gets_its_cause(settings, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").touch()
    for name, cause in ((tmp_path, "pickles are not loaded"), (tmp_path / "absent", "no such folder")):
        with pytest.raises(InputError, match=cause):
            pin(str(name))
    with pytest.raises(InputError, match="cannot be loaded as a picture model"):
        encode_parcel(Parcel("image", pin(settings.text), [b""]))
    deeper = shutil.copytree(settings.text, tmp_path / "deeper")
    config = json.loads((deeper / "config.json").read_text()) | {"num_hidden_layers": 2}
    (deeper / "config.json").write_text(json.dumps(config))
    for source in (pin(str(deeper)), source_for("text", EncoderSettings(text=str(deeper)))):
        with pytest.raises(InputError, match=r"no weights for encoder\.layer\.1"):
            encode_parcel(Parcel("text", source, ["apple"]))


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


def test_the_cache_has_a_place_for_a_user_with_no_home_but_none_at_a_uri(monkeypatch):
    monkeypatch.setattr("os.path.expanduser", lambda path: path)
    assert EncoderSettings(cache="~/.cache/mscgl").cache_folder.as_posix() == "/.cache/mscgl"
    with pytest.raises(InputError, match="is a URI"):
        FeatureCache(EncoderSettings(cache="s3://bucket").cache_folder)
