"""The excerpt of KuaiRand-Pure in NEXTWATCH_DATA."""

import os
from pathlib import Path

from nextwatch.store.ingest import ImportOptions, import_files
from nextwatch.store.workspace import Workspace

FORMAT = ImportOptions(format="kuairand")
_FILES = {"events": "log_standard_4_25*", "videos": "video_features_basic_pure.csv", "users": "user_features_pure.csv"}


def files(table: str) -> list[Path]:
    return list(Path(os.environ["NEXTWATCH_DATA"], "kuairand-pure").glob(_FILES[table]))


def import_into(workspace: Workspace) -> None:
    for table in _FILES:
        import_files(workspace, table, files(table), FORMAT)
