"""Searching all that a workspace holds for some texts."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from nextwatch.store import metadata

_COPY = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"


def traces(workspace, texts):
    """Where each text is found, if anywhere."""
    contents = list(_contents(workspace))
    found = {text: [place for place, content in contents if text.encode() in content] for text in texts}
    return {text: places for text, places in found.items() if places}


def _contents(workspace):
    for path in workspace.root.rglob("*"):
        if path.name.startswith("metadata.db") or path.name == "lock.mdb":
            # Closing one of these here would release the locks that this process has on it.
            yield path, subprocess.run([sys.executable, "-S", "-c", _COPY, path], capture_output=True).stdout
        elif path.is_file():
            yield path, path.read_bytes()
        if path.suffix == ".parquet":
            yield path, repr(pq.ParquetFile(path).read().to_pydict()).encode()
    with workspace.database.connect() as connection:
        for table in metadata.schema.sorted_tables:
            yield table.name, repr(connection.execute(table.select()).all()).encode()
        for rows in connection.scalars(sa.select(metadata.inbox.c.rows)):
            yield "inbox", repr(pa.ipc.open_stream(rows).read_all().to_pydict()).encode()
    if workspace.store.online:
        kv = workspace.online._kv
        for name in kv._client.keys(f"{kv._name}*"):
            yield name, repr(kv._client.hgetall(name)).encode()
