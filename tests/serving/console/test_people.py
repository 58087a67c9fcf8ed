from helpers import HOUR, SECOND, T, event

from nextwatch.serving.console import people
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace


def test_suggestions_reach_back_until_they_have_enough_events(tmp_path, monkeypatch):
    monkeypatch.setattr(people, "_RECENT_EVENTS", 3)
    workspace = Workspace.create(tmp_path)
    ages = {"ann": 0 * HOUR, "bob": HOUR, "cy": HOUR + SECOND, "di": HOUR + 2 * SECOND, "ed": 900 * HOUR}
    import_rows(workspace, "events", [event("like", T - age, user) for user, age in ages.items()])
    assert [user["user_id"] for user in people.suggestions(workspace)] == ["ann", "bob", "cy"]
