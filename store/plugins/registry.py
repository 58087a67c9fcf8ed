"""Feast's registry, kept in the workspace's metadata database."""

from pathlib import Path

from feast.infra.registry.registry_store import RegistryStore
from feast.protos.feast.core.Registry_pb2 import Registry
from feast.repo_config import RegistryConfig

from nextwatch.store.features import registry
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.ingest.view_files import load_view_files
from nextwatch.store.plugins.compiler import compile_registry
from nextwatch.store.plugins.opening import Opener


class WorkspaceRegistryStore(RegistryStore):
    """It sees each change whole, and can refuse it before anything is stored."""

    def __init__(self, registry_config: RegistryConfig, repo_path: Path) -> None:
        self._store = Opener(repo_path)

    def get_registry_proto(self) -> Registry:
        proto = registry.read_proto(self._store().workspace.database)
        if proto is None:
            raise FileNotFoundError("No features are applied yet.")
        return Registry.FromString(proto)

    def update_registry_proto(self, registry_proto: Registry) -> None:
        for view in registry_proto.feature_views:
            # Feast would refuse to serve a view that it thinks is materializing. Ours advance all at once.
            view.meta.ClearField("state")
        self._write(registry_proto, compile_registry(registry_proto))

    def teardown(self) -> None:
        self._write(Registry(), Definitions())

    def _write(self, proto: Registry, definitions: Definitions) -> None:
        store = self._store()
        with store.workspace.lock:
            store.models.protect_live(definitions)
            load_view_files(store.workspace, definitions.stored)
            registry.write(store.workspace.database, proto.SerializeToString(), definitions)
            store.online.keep_up()
