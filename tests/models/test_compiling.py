import pytest
from numba.core.caching import _CacheLocator

from mscgl.models.compiling import kernel


def double(x):
    return 2 * x


@pytest.mark.parametrize("signature", [None, "i8(i8)"])
def test_a_loop_is_cached_where_it_can_be_and_runs_where_it_cannot(monkeypatch, tmp_path, signature):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert kernel(signature)(double)(4) == 8
    assert any(tmp_path.rglob("*.nbc"))

    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse)
    assert kernel(signature)(double)(4) == 8
