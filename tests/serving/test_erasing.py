import pyarrow.parquet as pq
from helpers import event
from traces import traces

from nextwatch.serving import Recommender, audit, erasing
from nextwatch.store import clock
from nextwatch.store.features import registry
from nextwatch.store.features.aggregations import Last
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace

ANN = "ann-4f1c"


def watch(workspace, user, video="v1"):
    import_rows(workspace, "events", [event("watch", clock.to_datetime(clock.now()), user, video)], live=True)


def history(recommender, user):
    return recommender.recommend(user, 1, explain=True).items[0].features["user_history:watched_ids"]


def test_logged_and_buffered_requests_go_and_the_others_still_audit(trained, regular):
    watch(trained, ANN)
    with Recommender(trained) as recommender:
        recommender.recommend(ANN), recommender.recommend(regular), recommender.recommend("u2")
    with Recommender(Workspace(trained.root)) as server:
        assert history(server, ANN) == ["v1"] and history(server, regular)
        assert erasing.erase(trained, [ANN, regular]).requests >= 2
        assert history(server, regular) == []
        server.recommend("u2")
    assert traces(trained, [ANN]) == {}
    report = audit(trained)
    assert (report.requests, report.mismatches) == (3, 0)


def test_others_requests_lose_a_feature_that_held_the_user(trained):
    definitions = registry.current(trained.database)
    # What the filters list is logged, and can change under a live model.
    view = definitions.view_of["video_watches"].model_copy(update={"name": "viewers"})
    view = view.model_copy(update={"features": {"viewers": Last("user_id", n=2)}})
    services = definitions.services | {"filters": (*definitions.service("filters"), "viewers")}
    registry.write(trained.database, b"", type(definitions)(views=(*definitions.views, view), services=services))
    watch(trained, ANN)
    with Recommender(trained) as recommender:
        recommender.rank("u2", ["v1"])
    (path,) = trained.requests.glob("*/*.parquet")
    assert ANN in str(pq.read_table(path)["items.viewers"])

    erasing.erase(trained, [ANN])
    assert traces(trained, [ANN]) == {}
    report = audit(trained)
    assert (report.requests, report.mismatches) == (1, 0)
