"""Makes each process of the benchmark show which work it is in the middle of, as a file named PHASE.PID.THREAD.

Python runs this as it starts, since the benchmark puts this folder on the path. It also makes compaction due
ten times as often, so that there is less waiting for one.
"""

import functools
import os
import threading
from pathlib import Path

from nextwatch.store.log import compaction
from nextwatch.store.log.commits import Log
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.online.state import OnlineState


def show(owner, name, phase, when=lambda *arguments: True):
    work = getattr(owner, name)

    @functools.wraps(work)
    def shown(*arguments, **options):
        if not when(*arguments):
            return work(*arguments, **options)
        mark = Path(os.environ["RESILIENCE_MARKS"], f"{phase}.{os.getpid()}.{threading.get_ident()}")
        mark.touch()
        try:
            return work(*arguments, **options)
        finally:
            mark.unlink(missing_ok=True)

    setattr(owner, name, shown)


compaction._DUE_COMMITS //= 10
show(Log, "append_live", "ingest")
show(Log, "append", "import")
show(compaction.Compactor, "_compact", "compaction", lambda compactor, table: table == "events")
show(OnlineState, "_advance", "materializing")
show(ModelRegistry, "register", "registering")
show(ModelRegistry, "promote", "promoting")
if os.environ.get("RESILIENCE_TRAINS"):
    from nextwatch.training import pipeline

    show(pipeline, "train_bundle", "fitting")
