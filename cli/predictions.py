"""Commands that use the live model, and the audit of what it was given."""

from __future__ import annotations

import logging
from dataclasses import asdict
from json import loads
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextwatch.cli import options, output
from nextwatch.store.errors import NextwatchError

if TYPE_CHECKING:
    from nextwatch.serving import AuditReport, Recommendation
    from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

_USERS_TOGETHER = 5000


def recommend(
    context: typer.Context,
    user: Annotated[str | None, typer.Argument(metavar="[USER]")] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many videos.")] = 10,
    explain: Annotated[bool, typer.Option("--explain", help="Show the funnel, and each video's features.")] = False,
    all_: Annotated[bool, typer.Option("--all", help="For every user, into --out.")] = False,
    out: Annotated[Path | None, options.OUT] = None,
    like: Annotated[str | None, typer.Option("--related", metavar="VIDEO", help="Videos like this one.")] = None,
    filters: Annotated[str | None, typer.Option(metavar="JSON", help='Such as {"language": "en"}.')] = None,
    given: Annotated[list[str] | None, typer.Option("--context", metavar="KEY=VALUE", help="Such as surface.")] = None,
    json: options.Json = False,
) -> None:
    """Retrieve and rank the videos that a user has not watched."""
    if all_ == (user is not None or like is not None) or all_ != (out is not None):
        raise NextwatchError("Use `recommend USER`, `recommend --related VIDEO` or `recommend --all --out FILE`.")
    workspace, request = options.workspace(context), options.assignments("--context", given)
    for name in request.keys() & {"user_id", "video_id", "k", "explain", "filters", "has_own"}:
        raise NextwatchError(f"{name} is not request context. `recommend --help` shows how to give it.")
    try:
        request["filters"] = None if filters is None else loads(filters)
    except ValueError as error:
        raise NextwatchError(f'--filters is not JSON ({error}). Write it like {{"language": "en"}}.') from error
    if out:
        return _recommend_all(workspace, k, request, out, json)

    from nextwatch.serving import Recommender

    with Recommender(workspace) as recommender:
        if like is None:
            answer = recommender.recommend(str(user), k, explain=explain, **request)
        else:
            answer = recommender.related(like, k, user_id=user, explain=explain, **request)
    title = f"For {user}" if like is None else f"Like {like}"
    return output.as_json(answer.to_dict()) if json else show_recommendation(workspace, title, answer, explain)


def _recommend_all(workspace: Workspace, k: int, request: dict[str, Any], out: Path, json: bool) -> None:
    import pyarrow as pa

    from nextwatch.cli import export
    from nextwatch.serving import Recommender
    from nextwatch.store import census

    export.check(out)
    text, number = pa.string(), pa.float64()
    row = pa.struct(
        {"user_id": text, "video_id": text, "rank": pa.int64(), "score": number, "expected_watch_seconds": number}
    )
    users, pieces = census.user_ids(workspace), [pa.schema(row).empty_table()]
    with Recommender(workspace) as recommender:
        for start in range(0, len(users), _USERS_TOGETHER):
            some = users[start : start + _USERS_TOGETHER]
            rows = [
                (user, item.video_id, rank, item.score, item.expected_watch_seconds)
                for user in some
                for rank, item in enumerate(recommender.recommend(user, k, **request).items, 1)
            ]
            pieces.append(pa.Table.from_struct_array(pa.array(rows, row)))
            logger.info("Done %s of %s users", f"{start + len(some):,}", f"{len(users):,}")
    export.deliver(pa.concat_tables(pieces), out, json, users=len(users))


def show_recommendation(workspace: Workspace, title: str, answer: Recommendation, explain: bool) -> None:
    from nextwatch.store import census

    titles = census.titles(workspace, [item.video_id for item in answer.items])
    is_seconds = all(item.expected_watch_seconds == item.score for item in answer.items)
    header = ["", "video", "title" * bool(titles), "expected seconds" if is_seconds else "score", "sources"]
    rows = (
        [number, item.video_id, titles.get(item.video_id, ""), item.score, ", ".join(item.sources)]
        for number, item in enumerate(answer.items, 1)
    )
    arm = f", in the arm {answer.arm} of {answer.experiment}" if answer.arm else ""
    output.table(f"{title}, by model {answer.model}{arm}", header, rows)
    if explain and answer.funnel:
        stages = ([stage.stage, stage.dropped, stage.kept, " ".join(stage.examples[:5])] for stage in answer.funnel)
        output.table("Funnel", ["stage", "dropped", "kept", "among those dropped"], stages)
    for item in answer.items:
        if explain and item.features:
            output.table(f"Features of {item.video_id}", ["feature", "value"], item.features.items())


def score(
    context: typer.Context,
    file: Annotated[str, typer.Argument(metavar="FILE", help="With user_id, video_id and timestamp.")],
    out: Annotated[Path, options.OUT],
    format: options.Format = None,
    maps: options.Maps = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    model: options.Model = None,
    engine: options.Engine = None,
    json: options.Json = False,
) -> None:
    """Score each row as of its own time, in input order."""
    from nextwatch import serving
    from nextwatch.cli import export

    export.check(out)
    reading = options.reading(format, maps, timezone, date_order)
    scored = serving.score(options.workspace(context, engine), file, reading, model)
    export.deliver(scored, out, json)


def audit(
    context: typer.Context,
    again: Annotated[bool, typer.Option("--again", help="Also what matched in earlier audits.")] = False,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only requests from then on.")] = None,
    json: options.Json = False,
) -> None:
    """Recompute the logged requests' features offline, and compare them bit for bit."""
    from nextwatch import serving

    report = serving.audit(options.workspace(context), again=again, since=options.moment("--since", since))
    if json:
        output.as_json(asdict(report))
    else:
        show_audit(report)
    raise typer.Exit(1 if report.mismatches else 0)


def show_audit(report: AuditReport) -> None:
    output.say(f"Audit: {report.mismatches:,} mismatches in {report.values:,} values of {report.requests:,} requests.")
    if report.with_defaults:
        output.say(f"{report.with_defaults:,} more were answered with defaults, while the online store was out.")
    if report.dropped:
        output.say(f"{report.dropped:,} more were dropped from the feature log, as its buffer or the disk was full.")
    for example in report.examples:
        output.say(f"  {example}")
    if report.mismatches:
        output.say("`nextwatch rebuild` recreates the online store. `audit --since TIME` then checks what follows.")
