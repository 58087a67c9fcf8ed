"""Who and what exists: users and videos, with the hidden traits that drive behaviour."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nextwatch.simulator.arrays import Bools, Floats, Ints
from nextwatch.simulator.config import SiteConfig
from nextwatch.simulator.lexicon import FAMILY, LANGUAGES, TOPICS, draw_titles
from nextwatch.store.clock import DAY

TIMESTAMP = pa.timestamp("us", "UTC")

_STYLES = 4
_BACK_CATALOGUE = 0.7
_NEW_CHANNELS = 0.15
_CODES = np.array([language.code for language in LANGUAGES])
_REGIONS = np.array([language.regions for language in LANGUAGES])


@dataclass(frozen=True)
class Users:
    table: pa.Table  # What the site knows of them. The rest is hidden.
    language: Ints
    topic_taste: Floats  # (users, topics), about unit variance
    style_taste: Floats  # (users, styles), unit variance
    eagerness: Floats
    visits_per_day: Floats


@dataclass(frozen=True)
class Videos:
    """In order of publication, including those that are yet to be published."""

    table: pa.Table
    channel: Ints
    language: Ints
    topic: Ints
    style: Floats  # (videos, styles), unit length
    quality: Floats
    reach: Floats  # The share of the audience that it starts with.
    duration_seconds: Floats
    published_at: Ints

    def published_by(self, at: Ints | int) -> Ints:
        """How many videos exist at each time."""
        return np.asarray(np.searchsorted(self.published_at, at, side="right"))


def draw_users(config: SiteConfig, rng: np.random.Generator) -> Users:
    count = config.users
    language = _draw_languages(count, rng)
    age = np.minimum(16 + rng.gamma(2.5, 8, count), 85).round()
    gender = rng.choice(3, count, p=[0.48, 0.48, 0.04])
    activity = rng.lognormal(0, 1, count)

    by_age, by_gender = rng.normal(size=(2, len(TOPICS)))
    by_family = rng.normal(size=(FAMILY.max() + 1, len(TOPICS)))
    topic_taste = (
        0.4 * np.outer((age - 36) / 13, by_age)
        + 0.35 * np.outer(np.array([1, -1, 0])[gender], by_gender)
        + 0.25 * by_family[FAMILY[language]]
        + 0.8 * rng.normal(size=(count, len(TOPICS)))
    )
    table = pa.table(
        {
            "user_id": _ids("u", count),
            "language": _CODES[language],
            "region": _REGIONS[language, rng.choice(2, count, p=[0.75, 0.25])],
            "age": age,
            "gender": np.array(["female", "male", "other"])[gender],
        }
    )
    return Users(
        table=table,
        language=language,
        topic_taste=topic_taste,
        style_taste=rng.normal(size=(count, _STYLES)),
        eagerness=rng.normal(size=count),
        visits_per_day=config.activity * activity / activity.mean(),
    )


def draw_videos(config: SiteConfig, start: int, rng: np.random.Generator) -> Videos:
    """A video takes its language from its channel, and most of its topic, style, quality and length."""
    count, channels = config.videos, config.channels
    published_at = start + _draw_publication(config, rng)
    audience = rng.lognormal(0, 1.3, channels)
    channel = _draw_channels(audience, published_at >= start, rng)

    language = _draw_languages(channels, rng)[channel]
    usual_topic = rng.integers(len(TOPICS), size=channels)[channel]
    topic = np.where(rng.random(count) < 0.8, usual_topic, rng.integers(len(TOPICS), size=count))
    style = rng.normal(size=(channels, _STYLES))[channel] + 0.5 * rng.normal(size=(count, _STYLES))
    quality = 0.6 * rng.normal(size=channels)[channel] + 0.8 * rng.normal(size=count)
    reach = audience[channel] * rng.lognormal(0.5 * quality, 0.7)
    length = rng.lognormal(np.log(300), 0.7, channels)[channel] * rng.lognormal(0, 0.6, count)
    duration_seconds = np.clip(length, 15, 7200).round()

    titles, tags = draw_titles(topic, language, rng)
    table = pa.table(
        {
            "video_id": _ids("v", count),
            "channel_id": _ids("c", channels).take(channel),
            "language": _CODES[language],
            "duration_seconds": duration_seconds,
            "published_at": pa.array(published_at, TIMESTAMP),
            "title": titles,
            "tags": tags,
        }
    )
    return Videos(
        table=table,
        channel=channel,
        language=language,
        topic=topic,
        style=style / np.linalg.norm(style, axis=1, keepdims=True),
        quality=quality,
        reach=reach / reach.sum(),
        duration_seconds=duration_seconds,
        published_at=published_at,
    )


def _draw_publication(config: SiteConfig, rng: np.random.Generator) -> Ints:
    """Sorted times from the start of the run: a back catalogue, then a steady flow."""
    old = int(np.ceil(_BACK_CATALOGUE * config.videos))
    days = np.concatenate([-rng.exponential(45, old), rng.uniform(0, config.days, config.videos - old)])
    return np.sort(days * DAY).astype(np.int64)


def _draw_channels(audience: Floats, during_run: Bools, rng: np.random.Generator) -> Ints:
    """Large channels publish more, and the last few channels have no back catalogue."""
    output = np.sqrt(audience)
    established = output[: len(output) - int(_NEW_CHANNELS * len(output))]
    return np.where(
        during_run,
        rng.choice(len(output), len(during_run), p=output / output.sum()),
        rng.choice(len(established), len(during_run), p=established / established.sum()),
    )


def _draw_languages(count: int, rng: np.random.Generator) -> Ints:
    return rng.choice(len(LANGUAGES), count, p=[language.share for language in LANGUAGES])


def _ids(prefix: str, count: int) -> pa.Array:
    return pa.array([f"{prefix}{number}" for number in range(1, count + 1)])
