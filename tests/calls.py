"""What the tests of the HTTP API send, and how they read its metrics."""

from prometheus_client.parser import text_string_to_metric_families

from nextwatch.store import clock

JSON = {"content-type": "application/json"}


def watch(user, video, **more):
    return {"user_id": user, "video_id": video, "timestamp": clock.now(), "watch_seconds": 30} | more


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def scrape(client, **options):
    """Each sample's value under its name without `nextwatch_`, then its labels' values in the order of their names."""
    families = text_string_to_metric_families(client.get("/metrics", **options).raise_for_status().text)
    return {
        " ".join([name.removeprefix("nextwatch_"), *(labels[label] for label in sorted(labels))]): value
        for family in families
        for name, labels, value, *_ in family.samples
    }
