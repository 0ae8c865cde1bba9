"""The HTTP app."""

import asyncio
import ipaddress
import secrets
import time
from collections.abc import Awaitable, Callable
from datetime import UTC
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from numpy.typing import NDArray
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from mgmi.cli.server.batching import Batcher
from mgmi.cli.server.bodies import MAX_BODY_BYTES, Answer, Click, Health, RecommendRequest, Refusal
from mgmi.cli.server.monitoring import Metrics, Monitor
from mgmi.features.errors import InputError
from mgmi.features.io.frozen import first_fault
from mgmi.model.serving.queries import Id, Listed, Vocabulary
from mgmi.model.serving.recommender import Recommendations, Recommender

IDS_AT_A_TIME = 1000
"""Other requests get a turn after so many ids of a long list."""
CLICK_FORMS = 'Input should be an id, or as {"item_id": "7", "event": "view", "time": 1720882800}'
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip", "via")
REFUSALS = {
    401: "A user_id came without the right token.",
    403: "A user_id came, and no token is set.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes.",
    422: "The body is not JSON, or a field is amiss.",
    503: "Too many requests are waiting, or too many connections are open.",
}


def create_app(
    recommender: Recommender,
    token: str | None = None,
    exposed: bool = False,
    *,
    out_of_stock: NDArray[np.bool_] | None = None,
    metrics: Metrics | None = None,
) -> FastAPI:
    """Make the app that answers from one run, for a server of your own.

    Args:
        recommender: The run.
        token: What a request with a `user_id` must send. Without one, such a request is refused
            if it came over a network or through a proxy.
        exposed: Without a token, refuse every request with a `user_id`.
        out_of_stock: A mark for each of `recommender.ids` that no answer may hold. It may change.
        metrics: The counts to share with other processes. The caller then counts the answers.

    Returns:
        The FastAPI app.
    """
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="mgmi", version=version("mgmi"), docs_url=None, redoc_url=None)
    run, batcher, counts = recommender.run, Batcher(recommender), metrics or Metrics()
    name = run.path.resolve().name

    async def answer_to(given: dict[str, Any]) -> Recommendations:
        for rule in given.keys() & {"only", "exclude"}:
            given[rule] = await looked_up(given[rule], recommender.vocabulary)
        if batcher.is_full:
            raise HTTPException(503, "too many requests are waiting.", {"Retry-After": "1"})
        asked = recommender.request(**given)
        if out_of_stock is not None:
            asked = asked._replace(filters=asked.filters.also_blocking(out_of_stock))
        return await batcher.answer(asked)

    async def recommend(request: Request) -> Response:
        """What comes next after some clicks, or for a visitor. Rules apply before k are taken."""
        given = await read_request(request)
        if "user_id" in given:
            authorise(request, token, exposed)
        try:
            result = await answer_to(given)
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        counts.count_list(result)
        answer = {
            "recommendations": result,
            "run": name,
            "popular": result.popular,
            "unknown": result.unknown,
            "unknown_in_rules": result.unknown_in_rules,
        }
        if result.unknown_events:
            answer["unknown_events"] = result.unknown_events
        if "user_id" in given:
            answer["unknown_user"] = result.unknown_user
        return Response(to_json(answer), media_type=JSONResponse.media_type)

    app.add_middleware(Shortcut, path="/recommend", endpoint=recommend)
    if metrics is None:
        app.add_middleware(Monitor, metrics=counts)
    app.post(
        "/recommend",
        response_model=Answer,
        response_description="The list.",
        responses={code: {"model": Refusal, "description": why} for code, why in REFUSALS.items()},
        openapi_extra={"requestBody": request_body(recommender)},
    )(recommend)

    @app.get("/health", response_description="The server is answering.")
    async def health() -> Health:
        """Which run is being served, and how old its data is."""
        until = run.record.learned_until
        until = until.replace(tzinfo=until.tzinfo or UTC) if until else None
        return Health(
            status="ok",
            run=name,
            model=run.record.model,
            reranked=run.record.reranked,
            items=len(recommender.ids),
            fitted_at=run.record.finished_at,
            learned_until=until,
            data_age_seconds=round(time.time() - until.timestamp()) if until else None,
        )

    @app.get("/metrics", response_class=Response, response_description="Prometheus's text format.")
    async def prometheus() -> Response:
        """The counts and times of all workers' answers, and the age of the data."""
        return Response(counts.text(await health()), media_type=CONTENT_TYPE_LATEST)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse((files("mgmi.cli") / "pages" / "api.html").read_bytes())

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app


class Shortcut:
    """Middleware that takes a POST straight to its endpoint. FastAPI's own way there is slow
    beside a request's share of a batch."""

    def __init__(
        self, app: ASGIApp, path: str, endpoint: Callable[[Request], Awaitable[Response]]
    ) -> None:
        self.app, self.route, self.endpoint = app, ("POST", path), endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) != self.route:
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await self.endpoint(request)
        except HTTPException as refusal:
            response = await http_exception_handler(request, refusal)
        return await response(scope, receive, send)


def request_body(recommender: Recommender) -> dict[str, Any]:
    """Describe the body for OpenAPI, with an example that names two of the run's bestsellers."""
    schema = RecommendRequest.model_json_schema()
    click = schema.pop("$defs")[Click.__name__]
    kinds = schema["properties"]["items"]["items"]["anyOf"]
    kinds[:] = [click if "$ref" in kind else kind for kind in kinds]
    selling = np.argsort(-recommender.artifacts.model.fallback)[:2]
    example = {"items": [recommender.ids[item] for item in selling], "k": 5, "explain": True}
    return {
        "required": True,
        "content": {"application/json": {"schema": schema, "example": example}},
    }


def authorise(request: Request, token: str | None, exposed: bool) -> None:
    """Answer for a user only to a trusted caller, as the answer shows what they have bought."""
    if token:
        sent = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        if sent[0].lower() != b"bearer" or not secrets.compare_digest(sent[2], token.encode()):
            detail = "user_id needs the server's token, in the header Authorization: Bearer TOKEN."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        return
    proxied = any(header in request.headers for header in PROXY_HEADERS)
    if exposed or proxied or not is_local((request.scope.get("server") or [""])[0]):
        detail = "user_id needs a token here. Start the server with MGMI_TOKEN set."
        raise HTTPException(403, detail)


def is_local(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:  # A Unix socket, or a client in this process.
        return True


async def read_request(request: Request) -> dict[str, Any]:
    """Return the given fields. The body is counted as it comes, so no large one is held."""
    body, size = bytearray(), int(request.headers.get("content-length", 0))
    try:
        if size <= MAX_BODY_BYTES:
            async for piece in request.stream():
                body += piece
                if (size := len(body)) > MAX_BODY_BYTES:
                    break
        if size > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES:,} bytes.")
        parsed = RecommendRequest.model_validate_json(body)
    except ClientDisconnect:
        raise HTTPException(400, "the body ended early.") from None
    except ValidationError as error:
        fault = first_fault(error)
        place = ".".join(fault.path[:2])[:80] or "the body"
        # pydantic would name only the first of the forms that a click may take.
        message = CLICK_FORMS if fault.path[2:] and fault.path[0] == "items" else fault.message
        raise HTTPException(422, f"{place}: {message}. See /docs.") from None
    given = {name: value for name, value in vars(parsed).items() if value is not None}
    return given | {"items": [vars(each) if type(each) is Click else each for each in parsed.items]}


async def looked_up(ids: list[Id], vocabulary: Vocabulary) -> Listed:
    items, unknown = [np.empty(0, np.int32)], {}
    for start in range(0, len(ids), IDS_AT_A_TIME):
        if start:
            await asyncio.sleep(0)
        part = vocabulary.listed(ids[start : start + IDS_AT_A_TIME])
        items.append(part.items)
        unknown.update(dict.fromkeys(part.unknown))
    return Listed(np.concatenate(items), list(unknown))
