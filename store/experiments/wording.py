"""What may be concluded from a report's figures, in plain words."""

from collections.abc import Sequence

from nextwatch.store.experiments.design import OWN
from nextwatch.store.experiments.results import ArmResult, Comparison
from nextwatch.store.experiments.statistics import MIN_USERS, Metric
from nextwatch.store.models.cards import Figure

NAMES = {"watch_seconds_per_user": "watch time per user", "click_rate": "click rate"}

_WEEK = 7


def conclusions(
    arms: Sequence[ArmResult], comparisons: Sequence[Comparison], days: float, *, has_doubts: bool
) -> list[str]:
    if not any(arm.users for arm in arms):
        how = " Only calls with has_own take part." if any(arm.model == OWN for arm in arms) else ""
        return [f"Nobody has entered the experiment. A user enters with their first request.{how}"]
    if has_doubts:
        return [
            "Conclude nothing, since the arms may not have been counted alike. If events are only late, look again "
            "once they are in. Otherwise mend the cause, and start a new experiment."
        ]
    measured = [comparison for comparison in comparisons if _is_measured(comparison.metric, arms)]
    if not measured:
        return ["No watch time or click has been reported for these users since they entered."]
    lines = [_sentence(comparison, arms[0].name) for comparison in measured]
    decided = {c.metric for c in measured if c.verdict in ("better", "worse")}
    if measured[0].metric in decided:
        lines.append("You may stop on this. A difference tends to look larger than it is on the day it first shows.")
        if days < _WEEK:
            lines.append("It covers less than a week, so it may owe something to novelty or to the days of the week.")
    if "click_rate" in decided and measured[0].metric != "click_rate":
        lines.append("Choose by watch time. Click rate also moves with how many videos users go on to see.")
    return lines


def _is_measured(metric: Metric, arms: Sequence[ArmResult]) -> bool:
    """A log may have no watch times, or no impressions."""
    figures: list[Figure | None] = [getattr(arm, metric) for arm in arms]
    return any(figure and figure.value for figure in figures)


def _sentence(comparison: Comparison, control: str) -> str:
    arm, name, lift = comparison.arm, NAMES[comparison.metric], comparison.lift
    if lift is None:
        did = "clicked" if comparison.metric == "click_rate" else "watched"
        return f"It is too early to compare {name}: {arm} and {control} each need {MIN_USERS} users who have {did}."
    if comparison.verdict == "undecided":
        return (
            f"No difference in {name} is shown between {arm} and {control}, which does not make them equal: "
            f"the lift is {_span(lift)}. A true lift of {comparison.detectable_lift:.1%} would show four times in five."
        )
    return f"{arm} is {comparison.verdict} than {control} in {name}: {lift.value:+.1%}, and {_span(lift)}."


def _span(lift: Figure) -> str:
    return f"between {lift.low:+.1%} and {lift.high:+.1%}"
