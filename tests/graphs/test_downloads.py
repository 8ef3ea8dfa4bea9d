from pathlib import Path
from unittest import mock

import pytest
from PIL import Image

from mscgl.graphs.importers import downloads
from mscgl.graphs.importers.downloads import download
from mscgl.graphs.importers.settings import DownloadSettings


def shade(path):
    with Image.open(path) as picture:
        return picture.getpixel((0, 0))


def test_pictures_are_fetched_once_through_redirects_and_a_busy_server(shop, tmp_path):
    urls = [shop.url + path for path in ("/grey/1.png", "/grey/1.png", "/grey/é 2", "/moved", "/busy/3")]
    paths = download([*urls, "", "local.png"], tmp_path, DownloadSettings(), notes := [])
    assert [shade(path) for path in paths[:5]] == [1, 1, 2, 9, 3]
    assert (paths[5:], notes) == (["", "local.png"], [])
    assert (shop.requests["/grey/1.png"], shop.requests["/busy/3"]) == (1, 2)


@pytest.mark.parametrize(
    ("header", "pause"), [("7", 7), ("soon", 0.5), ("Sun, 06 Nov 1994 08:49:37 GMT", 0.5)]
)
def test_a_busy_server_gets_the_pause_that_it_asks_for(shop, tmp_path, monkeypatch, header, pause):
    pauses, chosen = [], downloads._pause
    monkeypatch.setattr(downloads, "_pause", lambda state: pauses.append(chosen(state)) or 0)
    assert all(download([f"{shop.url}/wait/{header}"], tmp_path, DownloadSettings(), []))
    assert pauses == [pause]


def test_downloads_run_in_parallel(shop, tmp_path):
    urls = [f"{shop.url}/together/{number}" for number in range(4)]
    assert all(download(urls, tmp_path, DownloadSettings(attempts=1), []))


def test_an_interrupted_download_goes_on_where_it_stopped(shop, tmp_path):
    def interrupt(description, done, total):
        if done == 10:
            raise KeyboardInterrupt

    urls = [f"{shop.url}/grey/{number}.png" for number in range(60)]
    with pytest.raises(KeyboardInterrupt):
        download(urls, tmp_path, DownloadSettings(parallel=1), [], interrupt)
    assert 10 <= len(shop.requests) < 60
    assert [shade(path) for path in download(urls, tmp_path, DownloadSettings(), [])] == list(range(60))
    assert set(shop.requests.values()) == {1}


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/gone", "HTTP status 404"),
        ("/wait/3600", "a pause of over 120 seconds"),
        ("/page", "is not a picture"),
        ("/huge", "past the limit of 0.2 MiB"),
        ("/endless", "past the limit of 0.2 MiB"),
        ("/cut", "closed early"),
        ("/silent", "timed out"),
        ("/trickle", "timed out"),
        ("/ftp", "unknown url type"),
    ],
)
def test_a_failed_download_is_a_gap_with_its_cause(shop, tmp_path, path, cause):
    settings = DownloadSettings(timeout=0.3 if cause == "timed out" else 30, attempts=1, max_mib=0.2)
    assert download([shop.url + path], tmp_path, settings, notes := []) == [""]
    assert cause in notes[0]
    assert not any(map(Path.is_file, tmp_path.rglob("*")))


def test_downloads_are_private_and_need_no_cache(shop, tmp_path):
    (tmp_path / "downloads").mkdir(0o755)
    (tmp_path / "file").touch()
    for cache in (tmp_path, tmp_path / "file"):
        (path,) = download([f"{shop.url}/grey/7.png"], cache, DownloadSettings(), [])
        assert (shade(path), Path(path).parents[1].stat().st_mode & 0o777) == (7, 0o700)


def test_the_ca_bundle_is_loaded_once(shop, tmp_path):
    urls = [f"https://127.0.0.1:{shop.server_port}/{number}" for number in range(3)]
    with mock.patch("ssl.SSLContext.load_default_certs") as loading:
        download(urls, tmp_path, DownloadSettings(attempts=1, timeout=0.2), notes := [])
    assert (loading.call_count, notes[-1].startswith("3 downloads failed")) == (1, True)
