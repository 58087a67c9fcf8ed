import pytest

from nextwatch.store.errors import NextwatchError

PEOPLE = "user_id,language,age\nann,en,30\nbo,,12.5\ncy,fr,\n"
AGES = "user_id,age\n1,30\n2,12\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (PEOPLE + "Total,,42.5\n", 5),
        (PEOPLE + "Grand total:,,21\nExported today\n", 5),
        (PEOPLE + "合计,,\n", 5),
        (PEOPLE.replace("ann", "TOTAL,,42.5\nann"), 2),
        (AGES + "Total,42\n", 4),
        ("region;user_id;age\nUS;1;30,5\nDE;2;12\nSumme;3;42,5\n", 4),
    ],
)
def test_a_row_of_totals_is_rejected_as_such(site, text, line):
    report = site.text(text, "users")
    assert (report.errors[0].line, "totals" in report.errors[0].reason) == (line, True)
    assert site.stored("user_id", "users") in (["ann", "bo", "cy"], ["1", "2"])


@pytest.mark.parametrize(
    "text",
    [PEOPLE + "Total,en,42.5\n", PEOPLE.replace("bo,", "Total,"), AGES + "Total,25\n", "user_id\nann\nbo\nTotal\n"],
)
def test_a_user_named_total_is_kept(site, text):
    assert not site.text(text, "users").rejected
    assert "Total" in site.stored("user_id", "users")


def test_each_file_has_its_own_totals_and_a_real_row_comes_back_from_the_rejects(site):
    files = site.write("a.csv", AGES + "Total,42\n"), site.write("b.csv", "user_id,age\n3,5\n4,6\nSum,11\n")
    report = site.files(*files, table="users")
    assert site.counts(report) == (4, 0, 2)
    assert site.counts(site.files(report.rejects, table="users")) == (2, 0, 0)


def test_a_file_with_no_columns_is_refused_for_its_lack_of_an_id(site):
    with pytest.raises(NextwatchError, match="no column user_id"):
        site.files(site.write("users.jsonl", AGES), table="users")
