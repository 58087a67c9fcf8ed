from dataclasses import replace

import pytest

from nextwatch.serving import Recommender, audit
from nextwatch.store import clock, erasure, served, served_merging


def test_audited_files_are_merged_with_nothing_lost_even_after_a_crash(trained, regular, frozen_clock, monkeypatch):
    def request():
        with Recommender(trained) as recommender:
            recommender.recommend(regular, 3)

    def logged():
        return served.items(trained).sort_by([("request_id", "ascending"), ("position", "ascending")])

    request()
    request()
    report, later = audit(trained), frozen_clock + clock.MINUTE
    assert served_merging.merge(trained, frozen_clock - clock.MINUTE) == 0
    request()
    before = logged()
    assert served_merging.merge(trained, later) > 0
    assert len(served.files(trained)) == 2 and logged() == before
    assert audit(trained) == replace(report, requests=3, new_requests=1, values=report.values * 3 // 2)

    def crashing(day, finish=served_merging._finish):
        if (day / ".merging").exists():
            raise KeyboardInterrupt
        finish(day)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(served_merging, "_finish", crashing)
        served_merging.merge(trained, later)
    served_merging.merge(trained, later)
    assert len(served.files(trained)) == 1 and logged() == before
    assert (audit(trained).requests, audit(trained).mismatches) == (3, 0)


def test_an_erasure_need_not_wait_while_files_are_read_and_is_not_undone(trained, regular, frozen_clock, monkeypatch):
    for user in regular, "another":
        with Recommender(trained) as recommender:
            recommender.recommend(user, 3)
    audit(trained)

    def erasing_meanwhile(*arguments, groups=served_merging._groups):
        read = list(groups(*arguments))
        assert not trained.upkeep.is_locked
        erasure.erase(trained, [regular])
        return read

    monkeypatch.setattr(served_merging, "_groups", erasing_meanwhile)
    served_merging.merge(trained, frozen_clock + clock.MINUTE)
    assert served.requests(trained)["user_id"].to_pylist() == ["another"]
