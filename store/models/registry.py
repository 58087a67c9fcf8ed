"""The model registry: every trained bundle, and which one is live."""

import sqlalchemy as sa

from nextwatch.store import metadata
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import registry
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.fit import Fit
from nextwatch.store.metadata import models
from nextwatch.store.models.bundle import Bundle, Manifest
from nextwatch.store.workspace import Workspace


class ModelRegistry:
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

    def load(self, model_id: str | None = None) -> Bundle:
        """The live model by default."""
        model_id = model_id or self.live_id()
        if model_id is None:
            raise NextwatchError("No model is live. Run `nextwatch train`, or `nextwatch models promote ID`.")
        manifest = self.manifest(model_id)
        fit = Fit.load(self._workspace.fits, manifest.fit_version)
        return Bundle.load(self._folder / model_id, manifest, fit)

    def register(self, bundle: Bundle) -> Manifest:
        with self._workspace.lock, self._database.begin() as connection:
            numbers = [int(known[1:]) for known in connection.scalars(sa.select(models.c.id))]
            model_id = f"m{max(numbers, default=0) + 1}"
            manifest = bundle.save(self._folder / model_id, model_id)
            row = {"id": model_id, "created_at": manifest.created_at, "manifest": manifest.model_dump_json()}
            connection.execute(models.insert().values(row))
        return manifest

    def promote(self, model_id: str) -> None:
        """Make a model live, if it is whole and its features are still defined as it learned them."""
        manifest = self.load(model_id).manifest
        with self._workspace.lock:
            if broken := manifest.broken_by(registry.current(self._database)):
                raise NextwatchError(
                    f"{model_id} cannot go live: since it was trained, these features were changed or removed: "
                    f"{', '.join(broken)}. Restore them in feature_repo/ and run `feast apply`, or train again."
                )
            metadata.set_fact(self._database, "live_model", model_id)

    def retire(self) -> None:
        """Leave no model live, so that any definition can change."""
        with self._workspace.lock:
            metadata.set_fact(self._database, "live_model", None)

    def protect_live(self, definitions: Definitions) -> None:
        live = self.live_id()
        if live:
            definitions.service("filters")
        if live and (broken := self.manifest(live).broken_by(definitions)):
            raise NextwatchError(
                f"Nothing was applied: the live model {live} reads {', '.join(broken)}, which this would change or "
                "remove. Keep the old definition, add the new one under a new name, and list that in the service. "
                "Once a model trained on it is live, the old one can go. "
                "If nothing is being served, `nextwatch models retire` lifts this."
            )
