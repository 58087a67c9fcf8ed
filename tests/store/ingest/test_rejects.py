import csv

import pytest

from nextwatch.store.errors import NextwatchError

HEADER = "user_id,video_id,timestamp,watch_seconds,note\n"


def mend(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def cells(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def test_bad_rows_are_reported_kept_and_imported_once_mended(site):
    log = HEADER + 'u,a,2024-03-04,1,"one, two"\nu,b,yesterday,2,x\nu,c,2024-03-04,-3,y\n'
    report = site.text(log)
    assert site.counts(report) == (1, 0, 2)
    assert [(error.line, error.reason.split()[0]) for error in report.errors] == [
        (3, "timestamp"),
        (4, "watch_seconds"),
    ]
    assert report.rejects.parent == site.workspace.root / "rejected"
    assert cells(report.rejects)[2] == [
        *(str(site.folder / "input.csv"), "4", "watch_seconds is negative: -3"),
        *("u", "c", "2024-03-04", "-3", "y"),
    ]

    mend(report.rejects, "yesterday", "2024-03-04")
    again = site.files(report.rejects)
    assert cells(again.rejects)[0] == cells(report.rejects)[0]
    mend(again.rejects, ",-3,", ",3,")
    assert site.counts(site.files(again.rejects)) == (1, 0, 0)
    assert site.counts(site.text(log.replace("yesterday", "2024-03-04").replace(",-3", ",3"))) == (0, 3, 0)


def test_formulas_stay_text_in_the_rejects_and_come_back_unchanged(site):
    titles = ["=1+1", "'=1+1", "'tis", "@me", "-x"]
    rows = [{"video_id": index, "title": title, "available": "maybe"} for index, title in enumerate(titles)]
    report = site.rows([*rows, {"video_id": "good"}], "videos")
    assert [row[4] for row in cells(report.rejects)[1:]] == ["'=1+1", "''=1+1", "'tis", "'@me", "'-x"]
    mend(report.rejects, "maybe", "yes")
    site.files(report.rejects, table="videos")
    assert site.stored("title", "videos", "video_id") == [*titles, None]


def test_malformed_lines_are_rejected_at_their_true_line(site):
    report = site.text(
        "Export\n" + HEADER + 'u,a,2024-03-04,1,"two\nlines"\n\n'
        "u,b,2024-03-04,1,one,too many\n"
        "u,c,2024-03\n"
        'u,d,2024-03-04,1,"never closed\n'
        "u,e,2024-03-04,1,fine\n"
    )
    assert [error.line for error in report.errors] == [6, 7, 8]
    assert site.stored("video_id") == ["a", "e"]
    assert cells(report.rejects)[1][3:] == ["u", "b", "2024-03-04", "1", "one", "too many"]
    with pytest.raises(NextwatchError, match="3 of 3 rows"):
        site.files(report.rejects)


def test_broken_json_is_rejected_and_kept(site):
    report = site.files(site.write("users.jsonl", '{"user_id": 1}\n\n{"user_id": \n[2]\n'), table="users")
    assert (site.counts(report), [error.line for error in report.errors]) == ((1, 0, 2), [3, 4])
    assert [row[3] for row in cells(report.rejects)[1:]] == ['{"user_id": ', "[2]"]


def test_rejects_with_different_headers_are_kept_in_a_folder(site):
    report = site.files(
        site.write("a.csv", "user_id,age\n1,30\n2,old\n"),
        site.write("b.csv", "User;Age\n3;30\n4;old\n"),
        table="users",
    )
    for file in report.rejects.iterdir():
        mend(file, "old", "70")
    site.files(report.rejects, table="users")
    assert site.stored("user_id, age", "users") == [("1", 30), ("2", 70), ("3", 30), ("4", 70)]


def users(good, bad):
    return "user_id,age\n,1\n" + "x,old\n" * (bad - 1) + "".join(f"{i},30\n" for i in range(good))


def test_a_mostly_rejected_file_fails_the_import_with_the_commonest_reason(site):
    paths = site.write("good.csv", users(100, 1)), site.write("bad.csv", users(9, 11))
    with pytest.raises(NextwatchError, match=r"11 of 20 rows.*bad.csv, line 3: age is not a number"):
        site.files(*paths, table="users")
    assert site.workspace.log.head() == 0


def test_a_half_rejected_file_reports_the_first_errors_and_keeps_all(site):
    report = site.text(users(30, 30), "users")
    assert (site.counts(report), len(report.errors), len(cells(report.rejects))) == ((30, 0, 30), 20, 31)


def test_a_live_batch_reports_every_bad_row_and_never_fails_whole(site):
    report = site.rows([{}, None, "text", *[{"user_id": "u"}] * 27], live=True)
    assert [error.line for error in report.errors] == list(range(30))
    assert (report.rejects, report.position) == (None, None)
    assert site.rows([{}], live=True).errors[0].reason == "user_id is missing"
