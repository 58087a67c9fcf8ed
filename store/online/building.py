"""From many rows of history to cells: sorted whole, or a shard of owners at a time."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from nextwatch.store import duck
from nextwatch.store.clock import NEVER
from nextwatch.store.features import offline
from nextwatch.store.features.columns import texts_from_arrow
from nextwatch.store.features.history import History
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.online.cells import Owned, ViewCells
from nextwatch.store.shards import Sharding
from nextwatch.store.shards.sharding import TOO_LARGE, bytes_of
from nextwatch.store.shards.shuffle import Shard

logger = logging.getLogger(__name__)

_BATCH_ROWS = 500_000

# Some owners, and cells of theirs.
Batch = tuple[list[str], Owned]


def current(rows: str) -> str:
    return f"(FROM {rows} WHERE _superseded = {NEVER})"


def event_columns(view: ViewCells) -> list[str]:
    return [*_keys(view), "_happened", "_tie"]


def of_query(db: duck.Connection, view: ViewCells, selected: str, vocabulary: Vocabulary, at: int) -> Iterator[Batch]:
    """The cells of a result of `view.select` that count at `at` or later."""
    ordered = f"FROM ({selected}) ORDER BY {', '.join(event_columns(view))}"
    for batch in db.sql(ordered).to_arrow_reader(_BATCH_ROWS):
        yield view.from_events(pa.Table.from_batches([batch]), vocabulary, at)


def of_log(
    history: History, sharding: Sharding, view: ViewCells, after: int, vocabulary: Vocabulary, at: int
) -> Iterator[Batch]:
    """As `of_query`, for all the commits after `after`."""

    def select(rows: str) -> str:
        return f"SELECT * EXCLUDE (_received, _superseded) FROM ({view.select(current(rows))})"

    size = bytes_of(view, history.log.size(view.view.table, after))
    if not (size and sharding.is_needed(size)):
        yield from of_query(history.db, view, select(history.rows(view.view, after)), vocabulary, at)
        return
    count = sharding.count(size)
    logger.log(
        logging.INFO if count > sharding.engine.width else logging.DEBUG,
        "Materializing %s in %s shards",
        view.view.name,
        count,
    )
    with sharding.folder() as folder:
        shards = sharding.split(folder, history, view.view, select, count, by="hash(key0)", after=after)
        most_rows = int(sharding.shard_bytes * TOO_LARGE / bytes_of(view, 1))
        tasks = (partial(_of_shard, view, shard, at, most_rows) for shard in shards if shard.rows)
        for batches, terms in sharding.engine.run(tasks):
            codes = texts_from_arrow(terms, vocabulary).codes
            for owners, (owner, cells) in batches:
                # A cluster's results cannot be written to.
                cells = np.require(cells, requirements="W")
                view.recode(cells, codes)
                yield owners, (owner, cells)


def _of_shard(view: ViewCells, shard: Shard, at: int, most_rows: int) -> tuple[list[Batch], pa.Array]:
    """Its cells, and the texts that their codes stand for. One with a huge owner is taken in parts."""
    vocabulary = Vocabulary()
    batches = [view.from_events(_grouped(view, rows), vocabulary, at) for rows in shard.tables(most_rows)]
    return batches, vocabulary.to_arrow()


def _grouped(view: ViewCells, rows: pa.Table) -> pa.Table:
    """By key and then in time order, several times as fast as by sorting the keys' texts."""
    order = offline.in_time(rows, with_ties=view.keeps_events)
    for name in reversed(_keys(view)):
        coded = rows[name].dictionary_encode().combine_chunks()
        order = order[offline.stable_order(coded.indices.to_numpy()[order])]
        rows = rows.set_column(rows.column_names.index(name), name, coded)
    return rows.take(order)


def _keys(view: ViewCells) -> list[str]:
    return [f"key{number}" for number in range(len(view.view.keys))]
