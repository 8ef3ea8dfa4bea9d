import errno
import os
import stat
from pathlib import Path

import pytest

from mscgl.base.files import lasting, replacing, write_atomically


def failing_sync(monkeypatch, number, of_folders):
    def sync(handle):
        if stat.S_ISDIR(os.fstat(handle).st_mode) == of_folders:
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", sync)


def test_a_full_disk_names_the_file_and_leaves_it_as_it_was(tmp_path, monkeypatch):
    write_atomically(tmp_path / "kept", b"old")
    failing_sync(monkeypatch, errno.ENOSPC, of_folders=False)
    with pytest.raises(OSError, match=r"No space left.*kept'"):
        write_atomically(tmp_path / "kept", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_an_error_about_another_file_keeps_that_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="source"), replacing(tmp_path / "target"):
        (tmp_path / "source").read_bytes()


def test_a_folder_that_cannot_be_synced_is_no_error_but_a_failing_disk_is(tmp_path, monkeypatch):
    failing_sync(monkeypatch, errno.EINVAL, of_folders=True)
    write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"
    failing_sync(monkeypatch, errno.EIO, of_folders=True)
    with pytest.raises(OSError, match=tmp_path.name):
        write_atomically(tmp_path / "file", b"new")


def test_a_path_given_to_a_ray_job_outlives_its_working_folder(tmp_path, monkeypatch):
    job = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    job.mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert lasting(Path("run")) == Path("run")
    monkeypatch.chdir(job)
    assert lasting(Path("run")) == Path.home() / "run"
    assert lasting(tmp_path / "run") == tmp_path / "run"
    assert lasting(Path("s3://bucket/run")) == Path("s3://bucket/run")
