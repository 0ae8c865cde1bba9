"""mgmi serve"""

from typing import Annotated

import typer

from mgmi.cli.commands.options import RunArgument
from mgmi.features.errors import extra


def serve(
    run: RunArgument,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that a proxy sends in the Host header."),
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(envvar="MGMI_TOKEN", help="What a request with a user_id must send."),
    ] = None,
) -> None:
    """Answer POST /recommend over HTTP."""
    with extra("serve"):
        from mgmi.cli import server

    server.serve(run, host, port, allow_host or [], token)
