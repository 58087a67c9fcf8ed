"""What an experiment is, and which arm each user belongs to."""

import hashlib
from functools import cached_property
from itertools import accumulate
from typing import Any

import sqlalchemy as sa
from pydantic import PositiveFloat

from nextwatch.store.errors import NextwatchError
from nextwatch.store.metadata import experiments
from nextwatch.store.settings import Settings

# In place of a model's id: the caller's own recommender, and the model that is live when the experiment starts.
OWN, LIVE = "own", "live"

_RUNNING = sa.select(experiments.c.body).where(experiments.c.stopped_at.is_(None))


class Arm(Settings):
    name: str
    model: str = LIVE
    # Laid over `[serve]`, with dotted keys.
    settings: dict[str, Any] = {}
    # Its share of the experiment's users is its weight over the sum of the weights.
    weight: PositiveFloat = 1
    # The models that it served before, oldest first.
    earlier_models: tuple[str, ...] = ()

    @property
    def is_own(self) -> bool:
        return self.model == OWN


class Experiment(Settings):
    name: str
    # The first is the control.
    arms: tuple[Arm, ...]
    # The share of all users who take part. The others get the live model.
    traffic: float = 1
    # It shuffles the users anew for each experiment.
    salt: str
    started_at: int
    stopped_at: int | None = None

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(arm.model for arm in self.arms if not arm.is_own))

    @property
    def shares(self) -> list[float]:
        """Each arm's share of those who take part."""
        total = sum(arm.weight for arm in self.arms)
        return [arm.weight / total for arm in self.arms]

    @property
    def has_own_arm(self) -> bool:
        return any(arm.is_own for arm in self.arms)

    def arm(self, name: str) -> Arm:
        for arm in self.arms:
            if arm.name == name:
                return arm
        raise NextwatchError(f"{self.name} has no arm '{name}'. It has {', '.join(arm.name for arm in self.arms)}.")

    def arm_of(self, user_id: str) -> Arm | None:
        """None for a user who takes no part. It depends on the id, the salt and the shares alone."""
        digest = hashlib.sha256(f"{self.salt}:{user_id}".encode()).digest()
        point = int.from_bytes(digest[:6]) / 2**48
        return next((arm for arm, end in zip(self.arms, self.bounds, strict=True) if point < end), None)

    @cached_property
    def bounds(self) -> list[float]:
        """Where each arm ends, with all users spread evenly from 0 to 1."""
        return [*(self.traffic * end for end in accumulate(self.shares[:-1])), self.traffic]


def running(database: sa.Engine) -> Experiment | None:
    """At most one runs at a time."""
    with database.connect() as connection:
        body = connection.scalar(_RUNNING)
    return None if body is None else Experiment.model_validate_json(body)
