"""Stock Feast as every benchmark sets it up."""

from pathlib import Path

from feast import FeatureStore, RepoConfig


def open_store(redis_port: int | str | None) -> FeatureStore:
    """In the working directory, with its registry cached for good. With no port, the online store is SQLite."""
    redis = {"type": "redis", "connection_string": f"127.0.0.1:{redis_port}", "skip_dedup": True}
    config = RepoConfig(
        project="stock",
        provider="local",
        repo_path=Path.cwd(),
        registry={"path": "registry.db", "cache_ttl_seconds": 0},
        offline_store={"type": "duckdb"},
        online_store=redis if redis_port else {"type": "sqlite", "path": "online.db"},
        entity_key_serialization_version=3,
    )
    return FeatureStore(config=config)
