"""The HTTP interface, as an ASGI application."""

import asyncio
import ipaddress
import secrets
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect

from mscgl.base.errors import InputError, MscglError
from mscgl.base.files import MIB
from mscgl.runs.answering import Answerer
from mscgl.serving.messages import MOST_BYTES, MOST_COLUMNS, MOST_ROWS, Question, Refusal, Reply, TooLarge
from mscgl.trainers.store.manifest import StoreError

_LIMITS = f"{MOST_BYTES // MIB} MiB, {MOST_ROWS:,} rows and {MOST_COLUMNS} columns"
_REFUSALS = {
    401: "The token is missing or wrong",
    403: "A server with no token was called under another host's name, or from another site",
    413: f"Past the limits of {_LIMITS}",
    422: "The body or a row cannot be read",
    503: "The run's store cannot be read",
}


def application(answerer: Answerer, token: str | None) -> FastAPI:
    """With no token, it answers only requests that are addressed to loopback."""
    app = FastAPI(
        title="mscgl",
        description=f"A request may hold up to {_LIMITS}.",
        redoc_url=None,
        dependencies=[] if token else [Depends(_addressed_to_loopback)],
    )
    worker = ThreadPoolExecutor(1, "answering")  # one request at a time, so that memory has a bound

    async def authorised(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if not (given and token and secrets.compare_digest(given.credentials.encode(), token.encode())):
            raise HTTPException(
                401, "send the header `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"}
            )

    def reply(body: bytearray) -> str:
        asked, said = Question.read(body), Reply(predictions=[], notes=None)
        if asked.rows:
            wishes: dict[str, Any] = asked.model_dump(exclude={"rows"})
            said = Reply.of(answerer.answer(asked.table(), **wishes))
        if len(said.predictions) != len(asked.rows):  # a client pairs them by position
            raise InputError("\n".join(["give each product one whole row", *(said.notes or ())]))
        return said.model_dump_json(exclude_none=True)

    @app.post(
        "/predict",
        response_model=Reply,
        responses={status: {"model": Refusal, "description": text} for status, text in _REFUSALS.items()},
        dependencies=[Depends(authorised)] if token else [],
        # The body is read here and not by FastAPI, which would take in one of any size.
        openapi_extra={
            "requestBody": {
                "required": True,
                "content": {"application/json": {"schema": Question.model_json_schema()}},
            }
        },
    )
    async def predict(request: Request) -> Response:
        """Answer some rows, as `mscgl predict` answers a table of them."""
        try:
            content = await asyncio.wrap_future(worker.submit(reply, await _body(request)))
        except MscglError as error:
            raise HTTPException(_status(error), str(error)) from None
        return Response(content, media_type="application/json")

    @app.get("/health", responses={503: {"model": Refusal, "description": _REFUSALS[503]}})
    def health() -> dict[str, str | int]:
        """Whether the run can be read. `generation` rises with each change to it."""
        try:
            return {"status": "ok", "generation": answerer.snapshot().manifest.generation}
        except MscglError:
            raise HTTPException(503, _REFUSALS[503]) from None

    @app.get("/", include_in_schema=False)
    def home() -> Response:
        return RedirectResponse("docs")

    return app


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name may come to stand for any address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


async def _addressed_to_loopback(request: Request) -> None:
    """A web page can reach loopback from its visitor's browser, directly or by rebinding its own name."""
    for header in ("host", "origin"):
        address = request.headers.get(header, "localhost").rpartition("://")[2]
        if not (is_loopback(address) or is_loopback(address.rpartition(":")[0])):
            raise HTTPException(
                403, f"with no token in MSCGL_TOKEN, the {header} must be localhost or 127.0.0.1"
            )


async def _body(request: Request) -> bytearray:
    body, too_large = bytearray(), TooLarge(f"the body is past the limit of {MOST_BYTES // MIB} MiB")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise too_large
    except ClientDisconnect:
        raise InputError("the body was cut short") from None
    return body


def _status(error: MscglError) -> int:
    if isinstance(error, StoreError) or not isinstance(error, InputError):
        return 503
    return 413 if isinstance(error, TooLarge) else 422
