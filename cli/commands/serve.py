"""mgmi serve"""

from typing import Annotated

import typer

from mgmi.cli.commands.filters import EncodingOption, ExcludeOption, ItemOption, OnlyOption
from mgmi.cli.commands.options import RunArgument
from mgmi.features.errors import extra


def serve(
    run: RunArgument,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")] = 8000,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: one for each core.")
    ] = None,
    only: OnlyOption = None,
    exclude: ExcludeOption = None,
    item: ItemOption = None,
    encoding: EncodingOption = "utf-8",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that a proxy sends in the Host header."),
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(envvar="MGMI_TOKEN", help="What a request with a user_id must send."),
    ] = None,
    access_log: Annotated[bool, typer.Option(help="A line on stdout for each request.")] = True,
) -> None:
    """Answer POST /recommend over HTTP.

    A newly promoted run takes over by itself, and the lists are read again when they change.
    """
    with extra("serve"):
        from mgmi.cli import server

    server.serve(
        run,
        host,
        port,
        allow_host or [],
        token,
        workers=workers,
        only=only,
        exclude=exclude,
        item=item,
        encoding=encoding,
        access_log=access_log,
    )
