"""The console in Chromium."""

import re
from contextlib import contextmanager

import pytest
from calls import watch
from servers import program

from nextwatch.serving import Recommender, audit, experiments
from nextwatch.serving.experiments import Arm
from nextwatch.serving.http.keys import Keys
from nextwatch.store import clock, runs
from nextwatch.store.ingest import import_rows
from nextwatch.store.models import cards
from nextwatch.training.checks import check

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

# The last keeps it from looking up any name at all.
FLAGS = ["--disable-background-networking", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
TITLE, USER = "<script>alert(1)</script><img src=//example.com/x>", "'; drop table events; -- <b>/?#&%"


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


@contextmanager
def reading(browser, client, refusals=()):
    """A page, which must log no error but these statuses, and ask for nothing but the console's own paths."""
    home, errors, urls = str(client.base_url.join("/console")), [], []
    with browser.new_context(viewport={"width": 1440, "height": 900}, base_url=home) as context:
        page = context.new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert [error for error in errors if not any(f"status of {status}" in error for status in refusals)] == []
    assert urls and [url for url in urls if not url.startswith(home) or "?" in url.partition("#")[0]] == []


def visit(page, place, *texts):
    page.goto(f"#/{place}")
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)
    expect(page.locator("[aria-busy]")).to_have_count(0)
    expect(page.locator("main")).not_to_contain_text(re.compile("could not be loaded|NaN|undefined|null|\\[object"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), place


def test_an_empty_workspace_says_what_to_do_on_every_page(browser, client):
    with reading(browser, client, [503]) as page:
        visit(page, "", "No events yet", "No user has any events yet")
        visit(page, "users?id=1", "nextwatch train", "Nothing watched yet")
        visit(page, "features", 'Count(on="impression", window=30 days)', "no distributions yet")
        visit(page, "features?tab=quality", "nextwatch audit", "nextwatch check")
        visit(page, "models", "nextwatch train", "nextwatch daily")
        visit(page, "experiments", "No experiment has been run")
        visit(page, "traffic", "no calls yet")
        visit(page, "constructor", "no such page")


def test_a_reader_goes_through_a_busy_workspace(browser, serving, trained, site, regular):
    import_rows(trained, "videos", [{"video_id": "__proto__", "title": TITLE}])
    import_rows(trained, "events", [watch(USER, "__proto__"), watch(USER, "untitled", watch_seconds=None)])
    experiments.start(trained, "feed", [Arm(name="old"), Arm(name="new")])
    with Recommender(trained) as recommender:
        for user in site.users["user_id"].to_pylist()[:12]:
            recommender.recommend(user)
    audit(trained), check(trained)
    record_a_comparison_and_a_run(trained)

    with serving(trained) as client, reading(browser, client) as page:
        visit(page, "", "0 mismatches", "Most active")
        page.keyboard.press("/")
        page.keyboard.type(USER + "\n")
        expect(page.locator("h1")).to_have_text(USER)
        expect(page.get_by_label("History")).to_contain_text("Video untitled")
        expect(page.get_by_label("History")).to_contain_text(TITLE)

        visit(page, f"users?id={regular}", "Why it is number 1", "A typical candidate", "Not watched before")
        page.get_by_label("Up next").get_by_role("button").first.press("ArrowDown")
        page.reload()
        expect(page.get_by_role("heading", name="Why it is number 2")).to_be_visible()

        page.set_viewport_size({"width": 380, "height": 800})
        visit(page, f"users?id={USER[:2]}", "Nothing watched yet", "trending")
        visit(page, "features?q=recency", "seconds_since_channel_watch", "last 12 requests")
        expect(page.locator("main")).not_to_contain_text("user_click_rate")
        visit(page, "features?name=video_attributes:duration_seconds", "As served", "99th percentile")
        page.get_by_label("Distribution of").first.press("ArrowRight")
        expect(page.locator(".tooltip").first).to_contain_text("%")
        visit(page, "features?tab=quality", "agree on every value", "Drift by day")
        visit(page, "models", "Best on validation", "95%: 0.", "quick", "Predicted seconds", "It was worse")
        visit(page, "experiments", "Running", "As planned")
        client.post("/v1/recommend", json={"user_id": regular}).raise_for_status()
        visit(page, "traffic", "/v1/recommend", "Where the time goes")


def record_a_comparison_and_a_run(workspace):
    def entry(label, xauc, latency):
        fit = {"xauc": cards.Figure(value=xauc, low=xauc - 0.01, high=None)}
        card = cards.Card(rows=1, fit=fit, cost=cards.Cost(rows_per_second=None, latency_ms=latency, bytes=1))
        return cards.Entry(label=label, settings={}, card=card, difference={}, validation={})

    entries = [entry("quick", 0.6, 0.1), entry("good", 0.7, 3)]
    chosen = {"by": "xauc", "budget_ms": 5, "best": "good"}
    cards.Comparison(created_at=0, predicts_seconds=True, training_rows=1, entries=entries, **chosen).save(
        workspace.data
    )
    less = cards.Figure(value=-0.1, low=-0.2, high=-0.05)
    gap = runs.Gap(stage="ranker", measure="xauc", rows=9, users=3, old=0.7, new=0.6, difference=less, is_worse=True)
    refresh = runs.Refresh(serves=("live",), old="m1", candidate="m2", gaps=(gap,))
    runs.save(workspace, runs.Run(started_at=clock.now(), outcome="kept", reason="It was worse", refreshes=(refresh,)))


def test_a_key_is_asked_for_and_a_read_key_sees_no_list_of_users(browser, serving, trained, regular):
    key, secret = Keys(trained).create("read")
    with serving(trained) as client, reading(browser, client, [401, 403]) as page:
        page.goto(f"#/users?id={regular}")
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
        page.get_by_label("API key").fill(secret)
        page.keyboard.press("Enter")
        expect(page.get_by_label("History")).to_contain_text("An admin key shows every event")
        visit(page, "users", "Listing users takes an admin key")
        assert secret not in page.url + page.content() + str(page.context.storage_state())
        Keys(trained).revoke(key.id)
        page.reload()
        expect(page.get_by_label("API key")).to_be_visible()
