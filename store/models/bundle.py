"""A bundle: both stages of a model and all that is needed to serve them, as a folder of plain files."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nextwatch.store import files
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.definitions import Definitions, Spec
from nextwatch.store.features.fit import Embedding, Fit
from nextwatch.store.models.index import Exact, Index
from nextwatch.store.models.stages import Content, Ranker, Retriever, StageSpec

# The vocabulary that numbers the rows of the retriever's video vectors.
RETRIEVABLE = "retrieval/video_id"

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
    predicts_seconds: bool
    # The commonest value in training of each context feature. A request that leaves one out gets this.
    usual_context: dict[str, str]
    settings: dict[str, Any]
    metrics: Metrics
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
        vectors = io.BytesIO()
        np.save(vectors, self.retriever.videos.vectors, allow_pickle=False)
        contents = {
            "videos.npy": vectors.getvalue(),
            _file("retriever", self.retriever.spec): self.retriever.model,
        }
        if described := self.retriever.content:
            contents[_file("content", described.spec)] = described.model
        if self.ranker:
            contents[_file("ranker", self.ranker.spec)] = self.ranker.model
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        manifest = self.manifest.model_copy(update={"id": model_id, "checksums": checksums})
        for name, content in (contents | {"manifest.json": manifest.model_dump_json(indent=1).encode()}).items():
            with files.atomic(folder / name) as draft:
                draft.write_bytes(content)
        return manifest

    @classmethod
    def load(cls, folder: Path, manifest: Manifest, fit: Fit) -> "Bundle":
        def read(name: str) -> bytes:
            path = folder / name
            if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == manifest.checksums[name]:
                return content
            raise NextwatchError(f"{path} is missing or damaged. Restore it, or promote or train another model.")

        vectors = np.load(io.BytesIO(read("videos.npy")), allow_pickle=False)
        videos = Embedding(fit.vocabularies[RETRIEVABLE], vectors)
        first, second = manifest.retriever, manifest.ranker
        third = manifest.content
        content = Content(third, read(_file("content", third)), fit.vocabularies) if third else None
        retriever = Retriever(first, read(_file("retriever", first)), fit.vocabularies, videos, content)
        ranker = Ranker(second, read(_file("ranker", second)), fit.vocabularies) if second else None
        return cls(manifest, fit, retriever, ranker, Exact(vectors))


def _file(stage: str, spec: StageSpec) -> str:
    return f"{stage}.{spec.format}"
