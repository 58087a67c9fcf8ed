project: nextwatch
provider: nextwatch.store.plugins.provider.LogProvider
registry:
  registry_store_type: nextwatch.store.plugins.registry.WorkspaceRegistryStore
offline_store:
  type: nextwatch.store.plugins.offline.DuckDBOfflineStore
online_store:
  type: nextwatch.store.plugins.online.WorkspaceOnlineStore
batch_engine:
  type: nextwatch.store.plugins.engine.LogEngine
entity_key_serialization_version: 3
