"""A bundle: both stages of a model and all that is needed to serve them, as a folder of plain files."""

import hashlib
import mmap
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import files
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.fit import Embedding, Fit
from nextwatch.store.models import runtimes
from nextwatch.store.models.blend import CO_WATCHED, CoWatch
from nextwatch.store.models.cards import Card
from nextwatch.store.models.index import Files, Index, IndexSpec, mapped, open_index
from nextwatch.store.models.stages import Content, Ranker, Retriever, StageSpec
from nextwatch.store.specs import Spec

# The vocabulary that numbers the rows of the retriever's video vectors.
RETRIEVABLE = "retrieval/video_id"
_CO_WATCH = "co_watch.npy"

# By table, then by predictor, then by name.
Metrics = dict[str, dict[str, dict[str, float | None]]]


class Manifest(Spec):
    format: Literal[1] = 1
    id: str = ""
    created_at: int
    # The model has seen what the log held up to this position and had received before this time.
    position: int
    until: int
    fit_version: str
    retriever: StageSpec
    content: StageSpec | None = None
    ranker: StageSpec | None
    index: IndexSpec = IndexSpec()
    predicts_seconds: bool
    # The commonest value in training of each context feature. A request that leaves one out gets this.
    usual_context: dict[str, str]
    settings: dict[str, Any]
    metrics: Metrics
    # Of the ranker.
    card: Card | None = None
    # With `samples.source = "both"`: the model that the same run trained on one's own data alone.
    rival: str | None = None
    definitions: Definitions
    checksums: dict[str, str] = {}

    @property
    def features(self) -> list[str]:
        stages = filter(None, [self.retriever, self.content, self.ranker])
        return list(dict.fromkeys(name for stage in stages for name in stage.inputs.features))

    def broken_by(self, definitions: Definitions) -> list[str]:
        """The model's features that these definitions lack, or compute in another way."""
        return [
            self.definitions.ref(name)
            for name in self.features
            if name not in definitions.view_of or definitions.fingerprint(name) != self.definitions.fingerprint(name)
        ]


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    fit: Fit
    retriever: Retriever
    ranker: Ranker | None
    index: Index

    def save(self, folder: Path, model_id: str) -> Manifest:
        contents: Files = {**self.index.files(), "videos.npy": self.retriever.videos.vectors}
        stages = {"retriever": self.retriever, "content": self.retriever.content, "ranker": self.ranker}
        stages |= {f"segment{n}": own for n, own in enumerate(self.ranker.segments if self.ranker else ())}
        for role, stage in stages.items():
            if stage:
                contents[f"{role}.{stage.spec.format}"], tables = runtimes.detach_tables(stage.spec.format, stage.model)
                for name, table in (stage.tables | tables).items():
                    contents[f"{role}.{quote(name, safe='')}.npy"] = table
        if self.ranker and self.ranker.co_watch:
            contents[_CO_WATCH] = self.ranker.co_watch.neighbours
        for name, content in contents.items():
            _write(folder / name, content)
        checksums = {name: _checksum(folder / name) for name in contents}
        manifest = self.manifest.model_copy(update={"id": model_id, "index": self.index.spec, "checksums": checksums})
        _write(folder / "manifest.json", manifest.model_dump_json(indent=1).encode())
        return manifest

    @classmethod
    def load(cls, folder: Path, manifest: Manifest, fit: Fit) -> "Bundle":
        """Reading and checking let other threads run, so a server can do it while it answers."""

        def checked(name: str) -> Path:
            path = folder / name
            if path.is_file() and _checksum(path) == manifest.checksums[name]:
                return path
            raise NextwatchError(f"{path} is missing or damaged. Restore it, or promote or train another model.")

        def stage(role: str, spec: StageSpec) -> dict[str, Any]:
            stored = (re.fullmatch(rf"{role}\.(.+)\.npy", name) for name in manifest.checksums)
            tables = {unquote(match[1]): mapped(checked(match[0])) for match in stored if match}
            model = checked(f"{role}.{spec.format}").read_bytes()
            return {"spec": spec, "model": model, "vocabularies": fit.vocabularies, "tables": tables}

        vectors = mapped(checked("videos.npy"))
        videos = Embedding(fit.vocabularies[RETRIEVABLE], vectors)
        content = Content(**stage("content", manifest.content)) if manifest.content else None
        retriever = Retriever(**stage("retriever", manifest.retriever), videos=videos, content=content)
        has_table = _CO_WATCH in manifest.checksums
        table = CoWatch(fit.vocabularies[CO_WATCHED], mapped(checked(_CO_WATCH))) if has_table else None
        ranker = None
        if spec := manifest.ranker:
            own = tuple(Ranker(**stage(f"segment{n}", segment.ranker)) for n, segment in enumerate(spec.segments))
            ranker = Ranker(**stage("ranker", spec), co_watch=table, segments=own)
        return cls(manifest, fit, retriever, ranker, open_index(vectors, manifest.index, checked))


def _write(path: Path, content: bytes | NDArray[Any]) -> None:
    with files.atomic(path) as draft, draft.open("wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            np.save(file, content, allow_pickle=False)


def _checksum(path: Path) -> str:
    # In one call: taking the interpreter's lock back after each piece could mean a wait for each.
    with path.open("rb") as file:
        if not path.stat().st_size:
            return hashlib.sha256().hexdigest()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return hashlib.sha256(content).hexdigest()
