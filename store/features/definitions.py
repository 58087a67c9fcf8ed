"""The Feast registry's features as plain data, so that using them does not need Feast loaded."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.aggregations import AnyAggregation, Latest
from nextwatch.store.features.columns import REQUEST_TIME, DType
from nextwatch.store.specs import Spec, digest
from nextwatch.store.tables import ID_COLUMN, Table


class Key(Spec):
    """A join key. With a `table`, it is looked up there by the video or the user when not given."""

    name: str
    table: Literal["videos", "users"] | None = None


class ViewFile(Spec):
    """The Parquet file or folder of an ordinary Feast view. `renamed` has the file's names for ours."""

    path: str
    timestamp: str
    created: str = ""
    renamed: dict[str, str] = {}


class StoredView(Spec):
    """Aggregations over one table of the log, by one key or a pair. State is kept under the first key."""

    kind: Literal["stored"] = "stored"
    name: str
    table: Table
    watch_threshold_seconds: float = 0
    watch_event: str = "watch"
    keys: tuple[Key, ...]
    features: dict[str, AnyAggregation]
    file: ViewFile | None = None

    @property
    def origin(self) -> str:
        """What marks a file's rows in the log. They are read again if the file or its columns change."""
        columns = {name: aggregation.gives for name, aggregation in self.features.items()}
        return digest([self.model_dump(include={"name", "keys", "file"}), columns])

    @property
    def columns(self) -> list[str]:
        """The columns of the log that it reads."""
        columns = [key.name for key in self.keys if not key.table or self.file]
        for aggregation in self.features.values():
            columns += filter(None, [aggregation.column, *aggregation.where])
        return columns

    def dtype(self, feature: str) -> DType:
        return self.features[feature].gives

    def describe(self, feature: str) -> Any:
        described = self.model_dump(mode="json", exclude={"features"})
        aggregation = self.model_dump(mode="json")["features"][feature]
        if "watch" not in self.features[feature].kinds:
            del described["watch_threshold_seconds"], described["watch_event"]
        return described | aggregation


class DistributionView(Spec):
    """Fitted distributions, for transforms to read. Each names the feature that it is fitted on."""

    kind: Literal["distributions"] = "distributions"
    name: str
    features: dict[str, str]

    def dtype(self, feature: str) -> DType:
        return "distribution"

    def describe(self, feature: str) -> Any:
        return [self.name, self.features[feature]]


class EmbeddingView(Spec):
    """Vectors for the values of a video column, fitted on which are watched by the same users.

    `features` gives the number of dimensions. Views with the same column and size share one table.
    """

    kind: Literal["embedding"] = "embedding"
    name: str
    key: Key
    features: dict[str, int]

    def table(self, feature: str) -> str:
        return f"{self.key.name}/{self.features[feature]}"

    def dtype(self, feature: str) -> DType:
        return "float32[]"

    def describe(self, feature: str) -> Any:
        return [self.name, self.key.model_dump(), self.features[feature]]


class ContextView(Spec):
    """Values that come with the request."""

    kind: Literal["context"] = "context"
    name: str
    features: dict[str, DType]

    def dtype(self, feature: str) -> DType:
        return self.features[feature]

    def describe(self, feature: str) -> Any:
        return self.features[feature]


class TransformView(Spec):
    """Features computed from others by the function that `source` defines last.

    `style` is how it is called: with NumPy arrays by name, or in one of Feast's own three ways.
    """

    kind: Literal["transform"] = "transform"
    name: str
    source: str
    style: Literal["arrays", "pandas", "python", "singleton"]
    inputs: tuple[str, ...]
    features: dict[str, DType]

    def dtype(self, feature: str) -> DType:
        return self.features[feature]

    def describe(self, feature: str) -> Any:
        return [self.name, self.source, self.style, self.features[feature]]


View = StoredView | DistributionView | EmbeddingView | ContextView | TransformView


class Definitions(Spec):
    """Feature names are unique across views, so a bare name is enough. A `ref` is `view:feature`."""

    views: tuple[Annotated[View, Field(discriminator="kind")], ...] = ()
    services: dict[str, tuple[str, ...]] = {}

    @cached_property
    def version(self) -> str:
        return digest(self.model_dump(mode="json"))

    @cached_property
    def stored(self) -> list[StoredView]:
        return [view for view in self.views if isinstance(view, StoredView)]

    @cached_property
    def view_of(self) -> dict[str, View]:
        return {feature: view for view in self.views for feature in view.features}

    @cached_property
    def context(self) -> dict[str, DType]:
        views = (view for view in self.views if isinstance(view, ContextView))
        return {name: dtype for view in views for name, dtype in view.features.items()}

    @cached_property
    def request_columns(self) -> dict[str, DType]:
        """What a request can say besides its user and videos: the context, and join keys of the user's own."""
        keys = (key.name for view in self.views for key in keys_of(view) if not key.table)
        return {name: "text" for name in keys if name not in ID_COLUMN.values()} | self.context

    @cached_property
    def watch_threshold_seconds(self) -> float:
        """Feast allows one source of a name, so every view over the events has the same."""
        return next((view.watch_threshold_seconds for view in self.stored if view.table == "events"), 0)

    @cached_property
    def watch_event(self) -> str:
        return next((view.watch_event for view in self.stored if view.table == "events"), "watch")

    def ref(self, feature: str) -> str:
        return f"{self.view_of[feature].name}:{feature}"

    def dtype(self, feature: str) -> DType:
        return "time" if feature == REQUEST_TIME else self.view_of[feature].dtype(feature)

    def resolve(self, ref: str) -> str:
        """The name of the feature that a ref or a bare name means."""
        feature = ref.rpartition(":")[2]
        if feature in self.view_of and ref in (feature, self.ref(feature)):
            return feature
        if view := next((view for view in self.views if view.name == ref), None):
            raise NextwatchError(f"{ref} is a view. Name a feature of it, such as {ref}:{next(iter(view.features))}.")
        near = [self.ref(name) for name in get_close_matches(feature, self.view_of, 1)]
        hint = f"Did you mean {near[0]}?" if near else "Declare it in feature_repo/ and run `feast apply`."
        raise NextwatchError(f"There is no feature {ref}. {hint}")

    def service(self, name: str) -> tuple[str, ...]:
        if name not in self.services:
            raise NextwatchError(
                f"There is no feature service '{name}'. Declare it in feature_repo/ and run `feast apply`."
            )
        return self.services[name]

    def needs(self, features: Iterable[str]) -> list[str]:
        """These features and all that they are computed from, each after its inputs."""
        order: dict[str, None] = {}
        for feature in features:
            order |= dict.fromkeys([*self.needs(self._inputs(feature)), feature])
        return list(order)

    def fingerprint(self, feature: str) -> str:
        """Changes whenever the feature's values could."""
        return digest([self.view_of[name].describe(name) for name in self.needs([feature])])

    def lookup(self, key: Key) -> str | None:
        """The stored feature that holds a looked-up key."""
        plain = Latest(key.name, dtype="text")
        for view in self.stored:
            if view.table == key.table and view.keys == (Key(name=ID_COLUMN[view.table]),):
                for feature, aggregation in view.features.items():
                    if aggregation == plain:
                        return feature
        return None

    def _inputs(self, feature: str) -> Iterator[str]:
        view = self.view_of[feature]
        if isinstance(view, TransformView):
            yield from (name for name in view.inputs if name != REQUEST_TIME)
        for key in keys_of(view):
            if key.table and (source := self.lookup(key)):
                yield source


def keys_of(view: View) -> tuple[Key, ...]:
    if isinstance(view, StoredView):
        return view.keys
    return (view.key,) if isinstance(view, EmbeddingView) else ()
