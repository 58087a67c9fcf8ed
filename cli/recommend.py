"""The command that recommends: to one user, or to all of them into a file."""

from __future__ import annotations

import logging
from json import loads
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextwatch.cli import options, output
from nextwatch.store.errors import NextwatchError

if TYPE_CHECKING:
    from nextwatch.serving import Recommendation
    from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

_USERS_TOGETHER = 5000


def recommend(
    context: typer.Context,
    user: Annotated[str | None, typer.Argument(metavar="[USER]")] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many videos.")] = 10,
    explain: Annotated[bool, typer.Option("--explain", help="Show the funnel, and each video's features.")] = False,
    all_: Annotated[bool, typer.Option("--all", help="For every user, into --out.")] = False,
    shown: Annotated[bool, typer.Option("--shown", help="With --all: users will be shown these feeds.")] = False,
    out: Annotated[Path | None, options.OUT] = None,
    like: Annotated[str | None, typer.Option("--related", metavar="VIDEO", help="Videos like this one.")] = None,
    filters: Annotated[str | None, typer.Option(metavar="JSON", help='Such as {"language": "en"}.')] = None,
    given: Annotated[list[str] | None, typer.Option("--context", metavar="KEY=VALUE", help="Such as surface.")] = None,
    json: options.Json = False,
) -> None:
    """Retrieve and rank the videos that a user has not watched."""
    if all_ == (user is not None or like is not None) or all_ != (out is not None):
        raise NextwatchError("Use `recommend USER`, `recommend --related VIDEO` or `recommend --all --out FILE`.")
    if shown and not all_:
        raise NextwatchError("--shown goes with --all. Any other request counts as shown already.")
    workspace, request = options.workspace(context), _request(given, filters)
    if out:
        return _recommend_all(workspace, k, request, out, json, is_shown=shown)

    from nextwatch.serving import Recommender

    with Recommender(workspace) as recommender:
        if like is None:
            answer = recommender.recommend(str(user), k, explain=explain, **request)
        else:
            answer = recommender.related(like, k, user_id=user, explain=explain, **request)
    title = f"For {user}" if like is None else f"Like {like}"
    return output.as_json(answer.to_dict()) if json else show(workspace, title, answer, explain)


def _request(context: list[str] | None, filters: str | None) -> dict[str, Any]:
    request = options.assignments("--context", context)
    if taken := request.keys() & {"user_id", "video_id", "k", "explain", "filters", "has_own"}:
        raise NextwatchError(f"{min(taken)} is not request context. `recommend --help` shows how to give it.")
    try:
        return request | {"filters": None if filters is None else loads(filters)}
    except ValueError as error:
        raise NextwatchError(f'--filters is not JSON ({error}). Write it like {{"language": "en"}}.') from error


def _recommend_all(
    workspace: Workspace, k: int, request: dict[str, Any], out: Path, json: bool, *, is_shown: bool
) -> None:
    import pyarrow as pa

    from nextwatch.cli import export
    from nextwatch.serving import Recommender
    from nextwatch.store import census
    from nextwatch.store.experiments import design

    export.check(out)
    if not is_shown and (experiment := design.running(workspace.database)):
        logger.warning("The live model answers, and nobody enters %s. --shown uses its arms.", experiment.name)
    text, number = pa.string(), pa.float64()
    row = pa.struct(
        {"user_id": text, "video_id": text, "rank": pa.int64(), "score": number, "expected_watch_seconds": number}
    )
    users, pieces = census.user_ids(workspace), [pa.schema(row).empty_table()]
    with Recommender(workspace, preview=not is_shown) as recommender:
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


def show(workspace: Workspace, title: str, answer: Recommendation, explain: bool) -> None:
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
            # As text, or a long list would push every number far to the right of its name.
            values = ([name, output.cell(item.features[name])] for name in sorted(item.features))
            output.table(f"Features of {item.video_id}", ["feature", "value"], values)
