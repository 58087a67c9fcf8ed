import pytest
from helpers import copy_of


@pytest.fixture(params=["embedded", "servers"])
def workspace(request, applied, tmp_path):
    """Every test of the store runs on SQLite and LMDB, and again on PostgreSQL and Redis."""
    return copy_of(applied, tmp_path) if request.param == "embedded" else request.getfixturevalue("on_servers")
