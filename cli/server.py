"""The HTTP app, and running it."""

import ipaddress
import logging
import secrets
import socket
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from os import PathLike
from typing import Annotated

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from mgmi.features.dataset.targets import CONTEXT
from mgmi.features.errors import InputError
from mgmi.features.io.frozen import first_fault
from mgmi.model.nn.hardware import at_most_threads
from mgmi.model.serving.recommender import Recommender

MAX_BODY_BYTES = 2**20
MAX_ITEMS = 1000
MAX_K = 1000

Id = str | int | float
Ids = Annotated[list[Id], Field(fail_fast=True)]


class Click(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    item_id: Id
    event: str | None = Field(None, description="Its type, as the log calls it.")
    time: str | float | None = Field(None, description="ISO 8601, or seconds since 1970.")


class RecommendRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    items: list[Id | Click] = Field(
        [],
        max_length=MAX_ITEMS,
        fail_fast=True,
        description=f"At most {MAX_ITEMS:,} clicks, oldest first. The last {CONTEXT} known count. "
        "Each is an id, or an object with item_id and any of event and time.",
    )
    user_id: Id | None = Field(None, description="The visitor, whose earlier sessions then count.")
    predict: str | None = Field(None, description="A type of event to ask for, such as purchase.")
    k: int = Field(20, ge=1, le=MAX_K, description=f"How many to recommend, from 1 to {MAX_K:,}.")
    only: Ids | None = Field(None, description="Recommend only these. An empty list gives none.")
    exclude: Ids | None = Field(None, description="Never recommend these.")
    exclude_seen: bool = Field(False, description="Never recommend the session's own items.")


class Recommendation(BaseModel):
    rank: int
    item_id: str
    score: float


class Answer(BaseModel):
    recommendations: list[Recommendation] = Field(description="rank, item_id and score.")
    unknown: list[str] = Field(description="The given items that the run does not know.")
    unknown_user: bool = Field(False, description="With a user_id: it is unknown, and was ignored.")
    popular: bool = Field(description="No item or user was known, so these are what sells now.")


class Refusal(BaseModel):
    detail: str


class Health(BaseModel):
    status: str
    run: str
    model: str
    reranked: bool
    items: int


def create_app(
    recommender: Recommender, token: str | None = None, exposed: bool = False
) -> FastAPI:
    """Return the app. With a `token`, a request that names a user must bring it.

    Without one, such a request is refused if the app is `exposed` or it came over a network.
    """
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="mgmi", version=version("mgmi"), docs_url=None, redoc_url=None)
    record = recommender.run.record
    body = {"application/json": {"schema": RecommendRequest.model_json_schema()}}

    @app.post(
        "/recommend",
        response_model=Answer,
        responses={
            401: {"model": Refusal, "description": "A user_id came without the right token."},
            403: {"model": Refusal, "description": "A user_id came, and no token is set."},
            413: {"model": Refusal, "description": f"The body is over {MAX_BODY_BYTES:,} bytes."},
            422: {"model": Refusal, "description": "The body is not JSON, or a field is amiss."},
        },
        openapi_extra={"requestBody": {"required": True, "content": body}},
    )
    async def recommend(request: Request) -> Response:
        """What comes next after some clicks. Filters apply before the best k are taken."""
        asked = await read_request(request)
        if asked.user_id is not None:
            authorise(request, token, exposed)
        try:
            # On the event loop: an answer takes milliseconds, and threads would only contend.
            result = recommender.recommend(**asked.model_dump(exclude_none=True))
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        answer = {"recommendations": result, "unknown": result.unknown, "popular": result.popular}
        if asked.user_id is not None:
            answer["unknown_user"] = result.unknown_user
        return Response(to_json(answer), media_type=JSONResponse.media_type)

    @app.get("/health")
    async def health() -> Health:
        """Which run is being served."""
        return Health(
            status="ok",
            run=record.name,
            model=record.model,
            reranked=record.reranked,
            items=len(recommender.ids),
        )

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse((files("mgmi.cli") / "pages" / "api.html").read_bytes())

    return app


def authorise(request: Request, token: str | None, exposed: bool) -> None:
    """Answer for a user only to a trusted caller, as the answer shows what they have bought."""
    if token:
        sent = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        if sent[0].lower() != b"bearer" or not secrets.compare_digest(sent[2], token.encode()):
            detail = "user_id needs the server's token, in the header Authorization: Bearer TOKEN."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    elif exposed or not is_local((request.scope.get("server") or [""])[0]):
        raise HTTPException(
            403, "user_id needs a token here. Start the server with MGMI_TOKEN set."
        )


def is_local(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:  # A Unix socket, or a client in this process.
        return True


async def read_request(request: Request) -> RecommendRequest:
    """The body is counted as it arrives, so a large one is never held."""
    too_large = HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                raise too_large
        return RecommendRequest.model_validate_json(body)
    except ClientDisconnect:
        raise HTTPException(400, "the body ended early.") from None
    except ValidationError as error:
        fault = first_fault(error)
        place = ".".join(fault.path[:2])[:80] or "the body"
        raise HTTPException(422, f"{place}: {fault.message}. See /docs.") from None


# A second thread gains little on one session, and waits 100 times longer when cores are busy.
@at_most_threads(1)
def serve(
    run: str | PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    allowed_hosts: Sequence[str] = (),
    token: str | None = None,
) -> None:
    """Serve a run until interrupted.

    Args:
        run: A run's folder, or a store for the run of its latest fit.
        host: The address to listen on.
        port: Its port. 0 takes any free one.
        allowed_hosts: The names that a proxy sends. On a loopback address a request must name one
            of them or this machine, or a web page could read the answers under a name of its own.
        token: What a request with a `user_id` must send. Off the loopback address, or behind a
            proxy, such a request is refused without one.
    """
    recommender = Recommender.load(run)
    recommender.recommend(recommender.ids[:2])  # Loads the compiled kernels.
    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        app = create_app(recommender, token, bool(allowed_hosts) or not is_local(address))
        if allowed_hosts or is_local(address):
            names = ["localhost", name, host, *allowed_hosts]
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=names)
        logging.getLogger("mgmi").info(f"Serving at http://{name}:{port} (see /docs).")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)
        uvicorn.Server(config).run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f'cannot listen on "{host}", port {port}: {error}. Try another --host or --port.'
        ) from None
    # Without this, an answer's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
