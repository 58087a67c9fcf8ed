"""The fit step: the distributions, embeddings and vocabularies that the training window gives."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import sparse

from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import Definitions, DistributionView, EmbeddingView, Key, StoredView
from nextwatch.store.features.fit import Distribution, Embedding, Fit
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models.inputs import CANDIDATE, Inputs
from nextwatch.training.samples import Samples

# The pair counts of an embedding's terms are a dense matrix.
MAX_EMBEDDED_TERMS = 2000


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


def frequent_terms(texts: Iterable[Texts], least: int, most_terms: int) -> Vocabulary:
    """The commonest terms that occur at least `least` times, commonest first, and by text among equals."""
    counts: dict[str, int] = {}
    for column in texts:
        found = np.bincount(column.codes.ravel() + 1)[1:]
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
            if not shared.endswith(f"/{CANDIDATE}"):
                texts = [_of_several(column, samples.texts("user_id")) for column in texts]
            vocabularies[shared] = frequent_terms(texts, least, most_terms)
    return vocabularies


def _of_several(texts: Texts, users: Texts) -> Texts:
    """The occurrences of the terms that more than one user has."""
    present = np.nonzero(texts.codes >= 0)
    terms, owners = texts.codes[present], users.codes[present[0]]
    some_owner = np.empty(len(texts.vocabulary), owners.dtype)
    some_owner[terms] = owners
    is_shared = np.bincount(terms[owners != some_owner[terms]], minlength=len(some_owner)) > 0
    return Texts(terms[is_shared[terms]], texts.vocabulary)
