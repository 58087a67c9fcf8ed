"""The HTTP API."""

from nextwatch.serving.http.app import create_app
from nextwatch.serving.http.server import serve

__all__ = ["create_app", "serve"]
