"""The same rows give the same events, whatever wrote them. A duplicate proves that every value is equal."""

import bz2
import gzip
import lzma
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import text

HEADER = "user_id,video_id,timestamp,clicked,watch_seconds,rating\n"
CLEAN = HEADER + "ann,42,2024-03-04T00:00:00Z,true,12.5,2.5\nbo,43,2024-03-25T09:30:00Z,false,,3\n"
TIMES = [datetime(2024, 3, 4, tzinfo=UTC), datetime(2024, 3, 25, 9, 30, tzinfo=UTC)]
COLUMNS = {
    "user_id": ["ann", "bo"],
    "video_id": [42.0, 43.0],
    "timestamp": TIMES,
    "clicked": [True, False],
    "watch_seconds": [12.5, float("nan")],
    "rating": [Decimal("2.50"), Decimal("3.00")],
}
EXPORTS = {
    "spreadsheet": "\ufeffViews in March;;;;;\r\n\r\n"
    "User ID;Video ID;Timestamp;Clicked;Watch Seconds;Rating\r\n"
    "ann;42;04.03.2024 00:00;TRUE;12,5;2,5\r\n;;;;;\r\n\r\nbo;43;25.03.2024 09:30;FALSE;;3,0\r\n",
    "bigquery": HEADER + "ann,42,2024-03-04 00:00:00 UTC,true,12.5,2.5\n"
    "bo,43,2024-03-25 09:30:00.000000 UTC,false,,3\n",
    "snowflake": HEADER.upper() + '"ann","42","2024-03-04 08:00:00.000 +0800",true,12.50,2.5\n'
    '"bo","43","2024-03-25 02:30:00.000 -0700",false,\\\\N,3\n',
    "postgresql": HEADER.replace(",", "\t") + "ann\t42\t2024-03-04 00:00:00+00\tt\t12.5\t2.5\n"
    "bo\t43\t2024-03-25 09:30:00+00\tf\t\\N\t3\n",
    "pandas": "," + HEADER + "0,ann,42.0,2024-03-04 00:00:00+00:00,True,12.5,2.5\n"
    "1,bo,43.0,2024-03-25 09:30:00+00:00,False,NaN,3.0\n",
    "other names, order and padding": "rating, empty, itemId, userId, ts, is_click, watch_time,\n"
    "2.5, , 42, ann\u00a0, 1709510400, 1, 12.5,\n3, , 43, bo, 1711359000000, 0, n/a,",
    "joined files": CLEAN.replace("bo,", HEADER + "bo,"),
    "json lines": '{"user_id":"ann","video_id":42,"timestamp":1709510400,"clicked":true,'
    '"watch_seconds":12.5,"rating":2.5}\n\n'
    '{"user_id":"bo","video_id":"43","timestamp":"2024-03-25T09:30Z","clicked":false,"rating":3.0}\n',
}


@pytest.fixture
def same(site):
    site.text(CLEAN)
    return lambda report: site.counts(report) == (0, 2, 0)


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_the_clean_files_events(site, same, export):
    assert same(site.text(EXPORTS[export]))


def test_typed_sources_give_the_clean_files_events(site, same):
    pq.write_table(pa.table(COLUMNS), site.folder / "typed.parquet")
    frame = pd.DataFrame(COLUMNS, index=[7, 9])
    frame.to_parquet(site.folder / "indexed.parquet")
    assert same(site.files(site.folder / "typed.parquet"))
    assert same(site.files(site.folder / "indexed.parquet"))
    assert same(site.rows(pa.table(COLUMNS)))
    assert same(site.rows(frame.set_index("user_id")))
    assert same(site.rows(frame.astype({"watch_seconds": "float16"})))
    mixed = frame.assign(video_id=[np.int64(42), "43"], rating=[2.5, "3"])
    assert same(site.rows(mixed))
    assert same(site.rows(mixed.to_dict("records")))


def test_compressed_files_are_read(site):
    data = CLEAN.encode()
    for suffix, packed in {
        "gz": gzip.compress(data),
        "bz2": bz2.compress(data),
        "xz": lzma.compress(data),
        "zst": pa.compress(data, "zstd", asbytes=True),
    }.items():
        (site.folder / f"packed.csv.{suffix}").write_bytes(packed)
    with zipfile.ZipFile(site.folder / "packed.zip", "w") as archive:
        archive.writestr("inner.csv", data)
    report = site.files(site.folder / "packed.*")
    assert (site.counts(report), report.position) == ((2, 8, 0), 1)


def test_a_spark_folder_is_one_commit_with_its_partition_columns(site):
    for name, user in (("event=like/day=1/part-0.csv", "ann"), ("event=click/day=2/part-0.csv", "bo")):
        site.write(f"out/{name}", f"user_id,video_id,timestamp\n{user},v,2024-03-04\n")
    site.write("out/_SUCCESS", "{}")
    site.write("out/event=like/.part-0.csv.crc", "crc")
    site.write("out/event=like/part-1.csv", "")
    assert site.counts(site.files(site.folder / "out")) == (2, 0, 0)
    assert site.stored("user_id, event, _position") == [("ann", "like", 1), ("bo", "click", 1)]


def test_ids_stay_distinct_and_unchanged(site):
    ids = ["007", "9007199254740993", "NA", "NULL", "1e5", "1.10", "'; drop table"]
    lines = [f"7,v,{1709510400 + i}" for i in range(30_000)] + [f"{id_},v,1709510400" for id_ in ids]
    site.text("\n".join(["user_id,video_id,timestamp", *lines]))
    assert set(site.stored("DISTINCT user_id")) == {"7", *ids}


def test_json_numbers_are_ids_in_full(site):
    site.rows([{"user_id": id_} for id_ in (42, 9007199254740993, 10**30, "042")], "users")
    assert set(site.stored("user_id", "users")) == {"42", "9007199254740993", "1" + "0" * 30, "042"}


def test_names_and_cells_stay_text(site):
    path = site.write("it's [1]*.csv", 'video_id,"a""); --",_Odd Name,标题,%,n\0l\n\'v\',1,2,3,4,5\n')
    site.files(path, table="videos")
    assert site.stored('video_id, a, odd_name, "标题", column_5, n_l', "videos") == [("'v'", "1", "2", "3", "4", "5")]


@pytest.mark.parametrize("table", ["events", "videos"])
def test_own_columns_may_be_named_like_anything_in_the_queries(site, table):
    names = ["id", "since", "field", "value", "was", "old", "new", "kept", "original", "length", "c0", "file"]
    own = dict.fromkeys([*names, "line", "text", "a/b", "*", "rowid", "staged", "dropped"], "x")
    row = {"user_id": "u", "video_id": "v", "timestamp": 1709510400, "watch_seconds": 1, **own}
    assert site.counts(site.rows([row, row, {}], table)) == (1, 1, 1)
    assert site.counts(site.rows([row], table)) == (0, 1, 0)


def test_a_quoted_record_may_cross_blocks(site, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 5)
    report = site.text('video_id,title\nlonger,"one\ntwo\nthree"\nb,plain\n,orphan\n', "videos")
    assert site.stored("title", "videos") == ["one\ntwo\nthree", "plain"]
    assert [error.line for error in report.errors] == [6]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("latin.csv", (CLEAN + "zoë").encode("latin-1"), "not UTF-8"),
        ("cut.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
        ("cut.parquet", b"PAR1 and no more", "cannot be read as Parquet"),
        ("array.json", b'[\n{"user_id": 1}]', "one object a line"),
        ("long.csv", (CLEAN + "x" * 140_000).encode(), "line 4 is longer than the limit of 131,072"),
        ("wide.csv", ("user_id" + ",x" * 256 + "\n1").encode(), "more than 256 columns"),
        ("headless.csv", b"a,b,c\n", "no column user_id"),
        ("commas.csv", b",,,\n,,,\n", "no column user_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_fails_with_the_cause_and_stores_nothing(site, name, content, message):
    (site.folder / name).write_bytes(content)
    with pytest.raises(NextwatchError, match=message):
        site.files(site.write("good.csv", CLEAN), site.folder / name)
    assert site.workspace.log.head() == 0


def test_a_path_that_matches_nothing_fails(site):
    with pytest.raises(NextwatchError, match="no file to read"):
        site.files(site.folder / "*.tsv")


def test_no_rows_make_no_commit(site):
    for report in (site.text(HEADER), site.text(""), site.rows([]), site.rows(pd.DataFrame())):
        assert (site.counts(report), report.position) == ((0, 0, 0), None)


def test_importing_loads_neither_feast_nor_torch():
    check = "import sys, nextwatch.store.ingest; sys.exit(bool({'feast', 'torch'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], check=True)
