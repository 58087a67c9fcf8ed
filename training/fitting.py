"""The fit step: the distributions, embeddings and vocabularies that the training window gives."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import Definitions, DistributionView, EmbeddingView, Key, StoredView
from nextwatch.store.features.fit import Distribution, Embedding, Fit
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models.inputs import CANDIDATE, Inputs
from nextwatch.training.samples import Samples, spill

# The pair counts of an embedding's terms are a dense matrix.
MAX_EMBEDDED_TERMS = 2000
# A column may be on disk, and larger than memory.
_COUNTED_ROWS = 100_000


def fit_features(store: FeatureStore, definitions: Definitions, position: int, watches: Samples, shown: Samples) -> Fit:
    """Fit all that the definitions declare: embeddings on `watches`, and distributions on `shown`."""
    fit = Fit()
    for view in definitions.views:
        if isinstance(view, EmbeddingView):
            for feature, size in view.features.items():
                if view.table(feature) not in fit.embeddings:
                    sources = [definitions.lookup(Key(name=view.key.name, table=t)) for t in ("videos", "users")]
                    plan = store.plan(definitions, list(filter(None, sources)))
                    terms = store.join(plan, watches.columns, fit, position).values()
                    embedding = co_watch_embedding(watches.texts("user_id"), terms, size)  # type: ignore[arg-type]
                    if embedding:
                        fit.embeddings[view.table(feature)] = embedding

    views = (view for view in definitions.views if isinstance(view, DistributionView))
    fitted_on = {name: definitions.resolve(ref) for view in views for name, ref in view.features.items()}
    values = store.join(store.plan(definitions, list(fitted_on.values())), shown.columns, fit, position)
    for name, feature in fitted_on.items():
        fit.distributions[name] = Distribution.of(np.asarray(columns.broadcast(values[feature], len(shown))))
    return fit


def co_watch_embedding(users: Texts, terms: Iterable[Texts], size: int) -> Embedding | None:
    """Unit vectors whose inner product is high for terms that the same users have. None if there are none.

    Each column of `terms` gives a term for each of the users' watches: the video's, or the user's own.
    """
    terms = list(terms)
    vocabulary = frequent_terms(terms, 1, MAX_EMBEDDED_TERMS)
    if not len(vocabulary):
        return None
    term = np.concatenate([column.codes_in(vocabulary) for column in terms])
    user = np.tile(users.codes, len(terms))[term >= 0]
    counts = sparse.coo_array((np.ones(len(user)), (user, term[term >= 0]))).tocsr()
    # The root of a user's shares makes each user a unit vector, however much they watch.
    taste = (sparse.diags_array(1 / np.maximum(counts.sum(axis=1), 1)) @ counts).sqrt()
    together = (taste.T @ taste).toarray()
    scale = np.sqrt(together.diagonal())
    strengths, directions = np.linalg.eigh(together / np.outer(scale, scale))
    vectors = (directions * np.sqrt(strengths.clip(0)))[:, ::-1][:, :size]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return Embedding(vocabulary, np.pad(vectors, [(0, 0), (0, size - vectors.shape[1])]).astype(np.float32))


def frequent_terms(texts: Iterable[Texts], least: int, most_terms: int, users: Texts | None = None) -> Vocabulary:
    """The commonest terms that occur at least `least` times, commonest first, and by text among equals.

    With each row's `users`, a column counts only for the terms that more than one of them has.
    """
    counts: dict[str, int] = {}
    for column in texts:
        found = _occurrences(column, users)
        present = np.flatnonzero(found)
        for term, count in zip(column.vocabulary.decode(present), found[present].tolist(), strict=True):
            counts[term] = counts.get(term, 0) + count
    ranked = sorted((term for term, count in counts.items() if count >= least), key=lambda t: (-counts[t], t))
    return Vocabulary(ranked[:most_terms])


def describe_inputs(stage: str, definitions: Definitions, features: Columns) -> Inputs:
    """How a model takes these features. Those that hold video ids share one vocabulary, and so one table.

    They are sorted by name, so the order of a service does not matter.
    """
    inputs = Inputs(numbers={}, texts={})
    for name, column in sorted(features.items()):
        view = definitions.view_of.get(name)
        if isinstance(column, Texts):
            holds_videos = isinstance(view, StoredView) and view.features[name].column == CANDIDATE
            inputs.texts[name] = f"{stage}/{CANDIDATE if holds_videos else name}"
        elif column.dtype == columns.TIME:
            raise NextwatchError(
                f"The service '{stage}' lists {definitions.ref(name)}, which is a time. "
                "List a transform of it instead, such as its age at event_timestamp."
            )
        else:
            inputs.numbers[name] = int(np.prod(column.shape[1:]))
    return inputs


def fit_vocabularies(
    inputs: Inputs, samples: Samples, least: int, most_terms: int, given: Mapping[str, Vocabulary] | None = None
) -> dict[str, Vocabulary]:
    """Rare terms are left out, so that "unknown" is trained too.

    So is one that only one user has, unless it is a video: their own words must not outlive their erasure.
    """
    vocabularies = dict(given or {})
    for shared in dict.fromkeys(inputs.texts.values()):
        if shared not in vocabularies:
            texts = [samples.texts(name) for name, own in inputs.texts.items() if own == shared]
            owners = None if shared.endswith(f"/{CANDIDATE}") else samples.texts("user_id")
            vocabularies[shared] = frequent_terms(texts, least, most_terms, owners)
    return vocabularies


def _occurrences(texts: Texts, users: Texts | None) -> NDArray[np.int64]:
    """Of each term, by its code. With `users`, a term that only one of them has gets 0."""
    size = len(texts.vocabulary)
    counts, is_shared = np.zeros(size, np.int64), np.full(size, users is None)
    some_owner = np.zeros(size, np.int32)
    for piece in spill.pieces(len(texts), _COUNTED_ROWS):
        present = np.nonzero(texts.codes[piece] >= 0)
        terms = texts.codes[piece][present]
        if users is not None:
            owners, is_new = users.codes[piece][present[0]], counts[terms] == 0
            some_owner[terms[is_new]] = owners[is_new]
            is_shared[terms[owners != some_owner[terms]]] = True
        counts += np.bincount(terms, minlength=size)
    return counts * is_shared
