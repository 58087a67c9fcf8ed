"""The HTTP API.

`server` starts the `processes` under a `supervisor`. In a worker, `app` takes each call past the `guard` and through
one of the `lanes` to its place in `endpoints`. Reads go on to the recommender, and writes to the `writer`.
"""

from nextwatch.serving.http.app import App
from nextwatch.serving.http.server import listen, serve

__all__ = ["App", "listen", "serve"]
