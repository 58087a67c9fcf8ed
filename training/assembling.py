"""From trained stages to a bundle."""

from dataclasses import replace
from typing import Any

import numpy as np

from nextwatch.store import clock
from nextwatch.store.models.bundle import Bundle, Manifest, Metrics
from nextwatch.store.models.cards import Card
from nextwatch.store.models.index import build_index
from nextwatch.store.models.stages import Ranker, Retriever
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.dataset import Dataset
from nextwatch.training.samples import Samples

_INDEX_QUERIES = 5000

# What a later run can go on from, by stage: "retriever" and "ranker".
Checkpoints = dict[str, Checkpoint | None]


def assemble(
    data: Dataset,
    watches: Samples,
    retriever: Retriever,
    ranker: Ranker | None,
    chosen: dict[str, Any],
    metrics: Metrics,
    card: Card | None = None,
) -> Bundle:
    """`watches` have the retrieval features, and `chosen` has each stage's settings."""
    # The index is tuned and measured on different users, so it gets each user's last watch alone.
    from_end = np.unique(watches.texts("user_id").codes[::-1], return_index=True)[1]
    latest = watches[np.sort(len(watches) - 1 - from_end)[-_INDEX_QUERIES:]]
    users = retriever.user_vectors(latest.columns, len(latest))
    index = build_index(retriever.videos.vectors, users, data.settings.index)
    fit = replace(data.fit, vocabularies=(ranker.vocabularies if ranker else {}) | retriever.vocabularies)
    manifest = Manifest(
        created_at=clock.now(),
        position=data.position,
        until=data.until,
        fit_version=fit.publish(data.store.workspace.fits),
        retriever=retriever.spec,
        content=retriever.content.spec if retriever.content else None,
        ranker=ranker.spec if ranker else None,
        predicts_seconds=bool(ranker and ranker.spec.heads.kind != "click" and data.predicts_seconds),
        usual_context=data.usual_context,
        settings=data.settings.model_dump(mode="json") | chosen,
        metrics=metrics,
        card=card,
        definitions=data.definitions,
    )
    return Bundle(manifest, fit, retriever, ranker, index)
