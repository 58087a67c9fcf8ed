"""The model registry: every trained bundle, and which one is live."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from nextwatch.store import files, metadata
from nextwatch.store.errors import NextwatchError
from nextwatch.store.experiments import design
from nextwatch.store.features import registry
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.fit import path_of
from nextwatch.store.metadata import models
from nextwatch.store.models import pruning
from nextwatch.store.models.bundle import Bundle, Manifest
from nextwatch.store.models.cards import Card
from nextwatch.store.workspace import Workspace


@dataclass(frozen=True)
class Pruned:
    models: list[str]
    fits: list[str]
    bytes: int


class ModelRegistry:
    """Threads can share one."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._database = workspace.database
        self._folder = workspace.data / "models"

    def manifests(self) -> list[Manifest]:
        """Oldest first."""
        with self._database.connect() as connection:
            texts = connection.scalars(sa.select(models.c.manifest).order_by(models.c.created_at, models.c.id))
            return [Manifest.model_validate_json(text) for text in texts]

    def manifest(self, model_id: str) -> Manifest:
        with self._database.connect() as connection:
            text = connection.scalar(sa.select(models.c.manifest).where(models.c.id == model_id))
        if text is None:
            raise NextwatchError(f"There is no model '{model_id}'. `nextwatch models list` shows them.")
        return Manifest.model_validate_json(text)

    def live_id(self) -> str | None:
        return metadata.get_fact(self._database, "live_model")

    def previous_id(self) -> str | None:
        """The model that `rollback` goes back to."""
        return next(reversed(self._earlier()), None)

    def load(self, model_id: str | None = None) -> Bundle:
        """The live model by default."""
        model_id = model_id or self.live_id()
        if model_id is None:
            raise NextwatchError("No model is live. Run `nextwatch train`, or `nextwatch models promote ID`.")
        manifest = self.manifest(model_id)
        fit = pruning.load_held(self._workspace.fits, manifest.fit_version)
        return Bundle.load(self._folder / model_id, manifest, fit)

    def register(self, bundle: Bundle) -> Manifest:
        with self._workspace.upkeep:
            # Until now nothing has needed the fit, so it may have been pruned.
            if not path_of(self._workspace.fits, bundle.manifest.fit_version).exists():
                bundle.fit.publish(self._workspace.fits)
            model_id = f"m{self._last_number() + 1}"
            files.remove(self._folder / model_id)
            manifest = bundle.save(self._folder / model_id, model_id)
            row = {"id": model_id, "created_at": manifest.created_at, "manifest": manifest.model_dump_json()}
            with self._database.begin() as connection:
                connection.execute(models.insert().values(row))
        return manifest

    def set_card(self, model_id: str, card: Card) -> None:
        """For a model that was tested after it was registered."""
        text = self.manifest(model_id).model_copy(update={"card": card}).model_dump_json()
        with self._database.begin() as connection:
            connection.execute(models.update().where(models.c.id == model_id).values(manifest=text))

    def promote(self, model_id: str) -> None:
        """Make a model live, if it is whole and its features are still defined as it learned them."""
        with self._workspace.upkeep:
            self._replace_live(self.manifest(model_id).id)

    def rollback(self) -> str:
        """Go back to the model that was live before, with the checks of `promote`. Each call goes a step further."""
        with self._workspace.upkeep:
            if not (earlier := self._earlier()):
                raise NextwatchError(
                    "No model was live before this one. Choose one with `nextwatch models promote ID`."
                )
            if (target := earlier.pop()) not in self._ids():
                raise NextwatchError(
                    f"{target}, which was live before, was pruned. Choose another with `nextwatch models promote ID`."
                )
            self._make_live(target, earlier)
        return target

    def retire(self) -> None:
        """Leave no model live, so that any definition can change."""
        with self._workspace.upkeep:
            if experiment := design.running(self._database):
                raise NextwatchError(f"{experiment.name} is running. End it first, with `nextwatch experiment stop`.")
            self._replace_live(None)

    def prune(self, keep: int, *, dry_run: bool = False, among: Collection[str] | None = None) -> Pruned:
        """Delete all models but the newest `keep`, those served and the one live before; and the fits then unused.

        among: Leave any other model alone, and do not count it.
        """
        with self._workspace.upkeep:
            ids = self._ids()
            newest_first = [model for model in reversed(ids) if among is None or model in among]
            old = set(newest_first[keep:]) - {self.live_id(), self.previous_id(), *self._in_arms()}
            spare, kept = [model for model in ids if model in old], set(ids) - old
            # With those that a crash has left unlisted.
            folders = [folder for folder in self._folder.glob("m*") if folder.name not in kept]
            size = sum(path.stat().st_size for folder in folders for path in folder.rglob("*"))
            if not dry_run:
                self._delete(spare, folders)
            needed = {manifest.fit_version for manifest in self.manifests() if manifest.id in kept}
            fits = pruning.prune_fits(self._workspace, needed, dry_run)
        return Pruned(spare, list(fits), size + sum(fits.values()))

    def protect_live(self, definitions: Definitions) -> None:
        """Refuse definitions under which the live model, or one in the running experiment, could not be served."""
        if (live := self.live_id()) is None:
            return
        # This fails if they lack the service, which the scorer reads beside any model.
        definitions.service("filters")
        if broken := self.manifest(live).broken_by(definitions):
            raise NextwatchError(
                f"Nothing was applied: the live model {live} reads {', '.join(broken)}, which this would change or "
                "remove. Keep the old definition, add the new one under a new name, and list that in the service. "
                "Once a model trained on it is live, the old one can go. "
                "If nothing is being served, `nextwatch models retire` lifts this."
            )
        for model in self._in_arms():
            if broken := self.manifest(model).broken_by(definitions):
                raise NextwatchError(
                    f"Nothing was applied: {model}, in the running experiment, reads {', '.join(broken)}, which this "
                    "would change or remove. Add the new definition under a new name, or stop the experiment."
                )

    @contextmanager
    def servable(self, model_ids: Sequence[str]) -> Iterator[None]:
        """In this block the models are whole, and their features are defined as they learned them."""
        manifests = [self.load(self.manifest(model_id).id).manifest for model_id in model_ids]
        with self._workspace.lock:
            for manifest in manifests:
                if broken := manifest.broken_by(registry.current(self._database)):
                    raise NextwatchError(
                        f"{manifest.id} cannot go live: since it was trained, these features were changed or removed: "
                        f"{', '.join(broken)}. Restore them in feature_repo/ and run `feast apply`, or train again."
                    )
            yield

    def _delete(self, model_ids: list[str], folders: list[Path]) -> None:
        last = self._last_number()
        with self._database.begin() as connection:
            metadata.put_fact(connection, "last_model", str(last))
            connection.execute(models.delete().where(models.c.id.in_(model_ids)))
        for folder in folders:
            files.remove(folder)

    def _make_live(self, model_id: str | None, earlier: list[str]) -> None:
        with self.servable([model_id] if model_id else []), self._database.begin() as connection:
            metadata.put_fact(connection, "live_model", model_id)
            metadata.put_fact(connection, "earlier_live_models", json.dumps(earlier))

    def _in_arms(self) -> list[str]:
        return experiment.models if (experiment := design.running(self._database)) else []

    def _earlier(self) -> list[str]:
        """The models that were live before, oldest first."""
        return list(json.loads(metadata.get_fact(self._database, "earlier_live_models") or "[]"))

    def _replace_live(self, model_id: str | None) -> None:
        history = [*self._earlier(), *filter(None, [self.live_id()])]
        self._make_live(model_id, history[:-1] if history[-1:] == [model_id] else history)

    def _ids(self) -> list[str]:
        """In the order that they were registered."""
        with self._database.connect() as connection:
            return sorted(connection.scalars(sa.select(models.c.id)), key=lambda model: int(model[1:]))

    def _last_number(self) -> int:
        """A pruned model's id is not given out again, since logged requests name it."""
        pruned = int(metadata.get_fact(self._database, "last_model") or 0)
        return max([pruned, *(int(model[1:]) for model in self._ids())])
