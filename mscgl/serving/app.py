"""The HTTP interface, as an ASGI application."""

import ipaddress
import secrets
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from mscgl.base.errors import InputError, MscglError
from mscgl.base.files import MIB
from mscgl.graphs.encoders.features import Progress
from mscgl.runs.answering import Answerer
from mscgl.runs.snapshot import Encoding
from mscgl.serving import limits
from mscgl.serving.messages import Question, Refusal, Reply, TooLarge
from mscgl.serving.queueing import RequestQueue
from mscgl.trainers.store.manifest import StoreError

_LIMITS = f"{limits.BYTES // MIB} MiB, {limits.ROWS:,} rows and {limits.COLUMNS} columns"
_UNREADABLE = "The run's store cannot be read"
_REFUSALS = {
    401: "The token is missing or wrong",
    403: "A server with no token was called under another host's name, or from another site",
    408: f"The body took over {limits.BODY_SECONDS} seconds",
    413: f"Past the limits of {_LIMITS}",
    422: "The body or a row cannot be read",
    503: f"{_UNREADABLE}, or the server is too busy or is stopping",
}


def application(answerer: Answerer, token: str | None) -> FastAPI:
    """With no token, it answers only requests that are addressed to loopback."""
    app = FastAPI(
        title="mscgl",
        description=f"A request may hold up to {_LIMITS}.",
        redoc_url=None,
        dependencies=[] if token else [Depends(_addressed_to_loopback)],
    )

    async def authorised(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if not (given and token and secrets.compare_digest(given.credentials.encode(), token.encode())):
            raise HTTPException(
                401, "send the header `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"}
            )

    def reply(body: bytearray, progress: Progress) -> str:
        asked, said = Question.read(body), Reply(predictions=[], notes=None)
        if asked.rows:
            wishes: dict[str, Any] = asked.model_dump(exclude={"rows"})
            said = Reply.of(answerer.answer(asked.table(), **wishes, encoding=Encoding(progress=progress)))
        if len(said.predictions) != len(asked.rows):  # a client pairs them by position
            raise InputError("\n".join(["give each product one whole row", *(said.notes or ())]))
        return said.model_dump_json(exclude_none=True)

    queue = RequestQueue(reply)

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
            content = await queue.answer(request)
        except MscglError as error:
            raise HTTPException(_status(error), str(error)) from None
        return Response(content, media_type="application/json")

    @app.get("/health", responses={503: {"model": Refusal, "description": _UNREADABLE}})
    def health() -> dict[str, str | int]:
        """Whether the run can be read. `generation` rises with each change to it."""
        try:
            return {"status": "ok", "generation": answerer.snapshot().manifest.generation}
        except MscglError:
            raise HTTPException(503, _UNREADABLE) from None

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


def _status(error: MscglError) -> int:
    if isinstance(error, StoreError) or not isinstance(error, InputError):
        return 503
    return 413 if isinstance(error, TooLarge) else 422
