import numpy as np
import psutil
import pytest

from mscgl.base.errors import InputError
from mscgl.graphs.data import arrays, npy
from mscgl.graphs.data.arrays import as_floats, in_half_precision, scan, zeros
from mscgl.graphs.data.npy import FeatureFile
from mscgl.graphs.folders import features as folder_features
from mscgl.graphs.folders.reading import read_graph, read_stream, read_task
from mscgl.graphs.folders.settings import DataSettings
from tests.graphs.test_folders import folder_with

FEATURES = np.arange(15.0).reshape(5, 3)


@pytest.fixture
def large(monkeypatch):
    """Every array counts as large."""
    for module, name in ((npy, "SMALL"), (folder_features, "SMALL"), (arrays, "IN_MEMORY")):
        monkeypatch.setattr(module, name, 0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f8", "<i8", "u1", "?"])
def test_a_file_gives_the_rows_that_numpy_saved(tmp_path, large, dtype, order):
    saved = FEATURES.astype(dtype, order)
    np.save(tmp_path / "f.npy", saved)
    file = FeatureFile(tmp_path / "f.npy")
    assert (file[1:4].tolist(), file.copy().tolist()) == (saved[1:4].tolist(), saved.tolist())
    assert scan(file)[0] == scan(saved)[0]


@pytest.mark.parametrize("length", [0, 7, 60, -1])
def test_a_file_that_is_cut_short_is_refused(tmp_path, length):
    path = folder_with(tmp_path, f=FEATURES) / "f.npy"
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"f\.npy: cannot be read as a \.npy array"):
        FeatureFile(path)


def test_a_file_saved_again_between_two_slices_is_refused(tmp_path):
    file = FeatureFile(folder_with(tmp_path, f=FEATURES) / "f.npy")
    np.save(file.path, FEATURES[:1])
    with pytest.raises(InputError, match="changed while it was being read"):
        file[2:]


def test_a_small_file_saved_again_changes_nothing(tmp_path):
    task = read_task(folder_with(tmp_path, f=FEATURES), DataSettings(), 0)
    np.save(tmp_path / "f.npy", -FEATURES)
    assert task.ready["f"].tolist() == FEATURES.tolist()


def test_a_large_file_gives_the_features_that_were_fingerprinted_or_none(tmp_path, large):
    folder_with(tmp_path, f=FEATURES)
    used, waiting = (read_task(tmp_path, DataSettings(), 0) for _ in range(2))
    predicted = read_graph(tmp_path, DataSettings())
    np.save(tmp_path / "f.npy", FEATURES)
    held = used.ready["f"]
    np.save(tmp_path / "f.npy", -FEATURES)
    with pytest.raises(InputError, match=r"f\.npy: changed while it was being read"):
        waiting.ready["f"]
    (tmp_path / "f.npy").write_bytes(b"")
    assert held.tolist() == used.ready["f"].tolist() == predicted.ready["f"].tolist() == FEATURES.tolist()


def test_reading_a_stream_keeps_no_file_open(tmp_path, large):
    for number in range(6):
        folder_with(tmp_path / str(number), f=FEATURES)
    before = len(psutil.Process().open_files())
    tasks = read_stream(tmp_path, DataSettings(), 0)
    assert [task.modalities["f"].width for task in tasks] == [3] * 6
    assert len(psutil.Process().open_files()) <= before


def test_mapped_zeros_have_their_room_on_the_disk(tmp_path, large):
    resource = pytest.importorskip("resource")
    assert zeros((3, 2), np.float16, tmp_path).tolist() == [[0, 0]] * 3
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, limits[1]))
    try:
        with pytest.raises(OSError, match=tmp_path.name):
            zeros((2**16, 2), np.float16, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("dtype", "order"), [("<i8", "C"), ("<i4", "C"), ("<f8", "F"), (">f8", "C")])
def test_a_large_offset_does_not_cost_a_column_its_spread(tmp_path, dtype, order):
    features = (1.7e9 + FEATURES).astype(dtype, order)
    assert (in_half_precision(as_floats(features, tmp_path), tmp_path) - 1.7e9).tolist() == FEATURES.tolist()
    assert as_floats(FEATURES.astype(dtype, "F"), tmp_path).dtype == np.float32


def test_an_outlier_does_not_hide_that_half_precision_would_blur_a_column(tmp_path):
    features = np.random.default_rng(0).normal(1000, 0.1, (200, 1))
    features[7] = 60_000
    assert in_half_precision(features, tmp_path) is features
