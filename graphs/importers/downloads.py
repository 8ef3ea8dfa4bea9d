"""Fetching pictures: in parallel, resumably, and within limits of time and size."""

import functools
import http.client
import ssl
import tempfile
import threading
import time
import urllib.error
import urllib.request
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from mscgl.base.errors import MscglError
from mscgl.base.files import MIB, content_key, is_writable, make_private, replacing
from mscgl.base.problems import count, quoted
from mscgl.graphs.data.pictures import PictureError, decode, is_url
from mscgl.graphs.encoders.cache import DOWNLOADS
from mscgl.graphs.encoders.features import Progress, silent
from mscgl.graphs.importers.settings import DownloadSettings

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif")
_QUEUED = 2000
LONGEST_PAUSE = 120
"""Seconds between two attempts."""


class _TemporaryError(PictureError):
    """A failure that another attempt may not meet."""

    retry_after = 0.0


def download(
    cells: Sequence[str],
    cache: Path,
    settings: DownloadSettings,
    notes: list[str],
    progress: Progress = silent,
) -> list[str]:
    """The cells, with each URL replaced by the path of its picture, or by "" if that could not be had.

    Only whole pictures are kept, under the digest of their URL, so the next call fetches just the rest.
    """
    if not (urls := list(filter(is_url, cells))):
        return list(cells)
    folder = _folder(cache)
    paths = {url: _place(folder, url) for url in urls}
    todo = [url for url, path in paths.items() if not path.is_file()]
    failures: dict[str, str] = {}
    opener, stop = _opener(), threading.Event()

    def sleep(seconds: float) -> None:
        if stop.wait(seconds):
            raise PictureError("was interrupted")

    patiently = Retrying(
        sleep,
        stop_after_attempt(settings.attempts),
        _pause,
        retry_if_exception_type(_TemporaryError),
        reraise=True,
    )

    def obtain(url: str) -> str | None:
        try:
            content = patiently(_fetch, opener, url, settings)
            decode(content, at_least=1)
        except PictureError as error:
            return str(error)
        try:
            with replacing(paths[url]) as temporary:
                temporary.write_bytes(content)
        except OSError as error:
            raise MscglError(f"{paths[url].parent}: cannot keep a download: {error.strerror}") from None
        return None

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(settings.parallel) as pool:
        try:
            for start in range(0, len(todo), _QUEUED):
                for at, failure in enumerate(pool.map(obtain, todo[start : start + _QUEUED]), start):
                    if failure:
                        failures[todo[at]] = failure
                    progress("Downloading pictures", len(paths) - len(todo) + at + 1, len(paths))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)

    examples = {cause: url for url, cause in reversed(failures.items())}
    for cause, total in Counter(failures.values()).most_common(10):
        notes.append(f"{count(total, 'URL')} gave no picture, such as {quoted(examples[cause])}: {cause}")
    if failures:
        notes.append(
            f"{count(len(failures), 'download')} failed; importing the same table again retries them"
        )
    return ["" if cell in failures else str(paths.get(cell, cell)) for cell in cells]


def _folder(cache: Path) -> Path:
    """Where the cache cannot be written to, pictures are kept until the process ends."""
    folder = cache.absolute() / DOWNLOADS
    try:
        if not is_writable(folder):
            return Path(_temporary().name)
        make_private(folder)
    except OSError as error:
        raise MscglError(
            f"{folder}: cannot keep downloads: {error.strerror}; MSCGL_CACHE chooses another folder"
        ) from None
    return folder


@functools.cache
def _temporary() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="mscgl-")


def _place(folder: Path, url: str) -> Path:
    name = content_key(url.encode()).hex()
    suffix = next((end for end in _SUFFIXES if url.partition("?")[0].lower().endswith(end)), "")
    return folder / name[:2] / (name + suffix)


def _opener() -> urllib.request.OpenerDirector:
    """Speaks HTTP and HTTPS only, wherever a redirect points."""
    opener = urllib.request.OpenerDirector()
    opener.addheaders = [("User-Agent", "mscgl"), ("Accept", "image/*")]
    for handler in (
        urllib.request.ProxyHandler,
        urllib.request.UnknownHandler,
        urllib.request.HTTPHandler,
        # With no context of its own, each connection would load the CA bundle again.
        functools.partial(urllib.request.HTTPSHandler, context=ssl.create_default_context()),
        urllib.request.HTTPDefaultErrorHandler,
        urllib.request.HTTPRedirectHandler,
        urllib.request.HTTPErrorProcessor,
    ):
        opener.add_handler(handler())
    return opener


def _pause(state: RetryCallState) -> float:
    """Seconds before the next attempt: a doubling wait, or longer if the server asked for that."""
    error = state.outcome.exception() if state.outcome else None
    return max(wait_exponential(0.5, max=LONGEST_PAUSE)(state), getattr(error, "retry_after", 0))


def _refusal(error: urllib.error.HTTPError) -> PictureError:
    cause = f"HTTP status {error.code}"
    if error.code not in (408, 429) and error.code < 500:
        return PictureError(cause)
    busy = _TemporaryError(cause)
    with suppress(InvalidHeader, ValueError):
        busy.retry_after = Retry().parse_retry_after(error.headers.get("Retry-After", "0"))
    if busy.retry_after > LONGEST_PAUSE:
        return PictureError(f"{cause}, and the server asks for a pause of over {LONGEST_PAUSE} seconds")
    return busy


def _fetch(opener: urllib.request.OpenerDirector, url: str, settings: DownloadSettings) -> bytes:
    deadline, content = time.monotonic() + settings.timeout, bytearray()
    try:
        with opener.open(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), timeout=settings.timeout) as response:
            while len(content) + (response.length or 0) <= settings.max_mib * MIB:
                if time.monotonic() > deadline:  # the socket's time-out misses a server that trickles
                    raise TimeoutError("timed out")
                if chunk := response.read1(MIB):
                    content += chunk
                elif response.length:
                    raise ConnectionError("the connection closed early")
                else:
                    return bytes(content)
    except urllib.error.HTTPError as error:
        error.close()
        raise _refusal(error) from None
    except (ValueError, http.client.InvalidURL):
        raise PictureError("is not a valid URL") from None
    except (OSError, http.client.HTTPException) as error:
        raise _TemporaryError(str(getattr(error, "reason", error))) from None
    raise PictureError(f"is past the limit of {settings.max_mib:g} MiB")
