"""One request at a time, so that memory has a bound, and only for a client that still waits."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AsyncExitStack

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from mscgl.base.files import MIB
from mscgl.graphs.encoders.features import Progress
from mscgl.serving import limits


class RequestQueue:
    """`work` turns a body into a reply. The `Progress` that it is given raises once nobody waits for that."""

    def __init__(self, work: Callable[[bytearray, Progress], str]) -> None:
        self._work, self._worker = work, ThreadPoolExecutor(1, "answering")
        self._large = asyncio.Semaphore(limits.LARGE_BODIES)

    async def answer(self, request: Request) -> str:
        try:
            async with asyncio.timeout(limits.REQUEST_SECONDS), AsyncExitStack() as held:
                return await self._while_wanted(request, await self._body(request, held))
        except TimeoutError:
            raise _closing(503, f"too busy to answer within {limits.REQUEST_SECONDS} seconds") from None
        except asyncio.CancelledError:  # by uvicorn, which would log a traceback
            raise _closing(503, "the server is stopping") from None
        except ClientDisconnect:
            raise _closing(400, "the client has gone") from None

    async def _body(self, request: Request, held: AsyncExitStack) -> bytearray:
        body = bytearray()
        _check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(limits.BODY_SECONDS) as deadline:
                async for chunk in request.stream():
                    if len(body) <= limits.SMALL_BYTES < len(body) + len(chunk):
                        deadline.reschedule(None)  # this wait is not the client's fault
                        await held.enter_async_context(self._large)
                        deadline.reschedule(asyncio.get_running_loop().time() + limits.BODY_SECONDS)
                    body += chunk
                    _check_size(len(body))
        except BaseException as error:
            body.clear()  # a traceback would hold it until the next collection
            if isinstance(error, TimeoutError):
                raise _closing(408, f"the body took over {limits.BODY_SECONDS} seconds") from None
            raise
        return body

    async def _while_wanted(self, request: Request, body: bytearray) -> str:
        unwanted = threading.Event()

        def progress(description: str, done: int, total: int) -> None:
            if unwanted.is_set():
                raise CancelledError

        reply = asyncio.wrap_future(job := self._worker.submit(self._work, body, progress))
        gone = asyncio.ensure_future(request.receive())  # after the body, all that can come is a disconnect
        either: list[asyncio.Future] = [reply, gone]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not reply.done():
                raise ClientDisconnect
            return reply.result()
        finally:
            unwanted.set()
            reply.cancel()
            gone.cancel()
            if job.cancel():
                body.clear()  # cancelled work stays in the worker's queue until its turn


def _check_size(size: int) -> None:
    if size > limits.BYTES:
        raise HTTPException(413, f"the body is past the limit of {limits.BYTES // MIB} MiB")


def _closing(status: int, cause: str) -> HTTPException:
    return HTTPException(status, cause, {"Connection": "close"})
