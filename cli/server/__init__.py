"""The HTTP server: the app, and the processes that run it."""

from mgmi.cli.server.app import create_app
from mgmi.cli.server.bodies import MAX_BODY_BYTES, MAX_ITEMS, MAX_K
from mgmi.cli.server.supervisor import serve

__all__ = ["MAX_BODY_BYTES", "MAX_ITEMS", "MAX_K", "create_app", "serve"]
