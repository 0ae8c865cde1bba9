"""The HTTP app, and running it."""

import ipaddress
import logging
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

Ids = Annotated[list[str | int], Field(fail_fast=True)]


class RecommendRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    items: Ids = Field(
        max_length=MAX_ITEMS,
        description=f"At most {MAX_ITEMS:,} clicks, oldest first. The last {CONTEXT} known count.",
    )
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
    popular: bool = Field(description="No item was known, so these are the most clicked ones.")


class Refusal(BaseModel):
    detail: str


class Health(BaseModel):
    status: str
    run: str
    model: str
    reranked: bool
    items: int


def create_app(recommender: Recommender) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="mgmi", version=version("mgmi"), docs_url=None, redoc_url=None)
    record = recommender.run.record
    body = {"application/json": {"schema": RecommendRequest.model_json_schema()}}

    @app.post(
        "/recommend",
        response_model=Answer,
        responses={
            413: {"model": Refusal, "description": f"The body is over {MAX_BODY_BYTES:,} bytes."},
            422: {"model": Refusal, "description": "The body is not JSON, or a field is amiss."},
        },
        openapi_extra={"requestBody": {"required": True, "content": body}},
    )
    async def recommend(request: Request) -> Response:
        """What comes next after some clicks. Filters apply before the best k are taken."""
        asked = await question_of(request)
        # On the event loop: an answer takes milliseconds, and threads would only contend.
        result = recommender.recommend(
            asked.items,
            asked.k,
            only=asked.only,
            exclude=asked.exclude or (),
            exclude_seen=asked.exclude_seen,
        )
        answer = {"recommendations": result, "unknown": result.unknown, "popular": result.popular}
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


async def question_of(request: Request) -> RecommendRequest:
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
) -> None:
    """Serve a run until interrupted.

    On a loopback address, a request must name this machine or one of `allowed_hosts`. Otherwise a
    web page could read the answers, by pointing a name of its own at that address.
    """
    recommender = Recommender.load(run)
    recommender.recommend(recommender.ids[:2])  # Loads the compiled kernels.
    app = create_app(recommender)
    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        if allowed_hosts or ipaddress.ip_address(address).is_loopback:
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
