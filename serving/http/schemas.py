"""The bodies of requests and answers. The scorer's answers are only described here, and not checked again."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, RootModel, SkipValidation, WithJsonSchema

from nextwatch.serving.answers import Item, Stage
from nextwatch.serving.retrieval.conditions import Filters
from nextwatch.serving.settings import MAX_CANDIDATES, MAX_K
from nextwatch.store.ingest import ImportReport
from nextwatch.store.ingest.live import MAX_BATCH_ROWS
from nextwatch.store.tables import COLUMNS, ID_COLUMN, MAX_ID_BYTES, Table

Id = Annotated[
    Annotated[str, Field(strict=True, min_length=1, max_length=MAX_ID_BYTES)] | Annotated[int, Field(strict=True)],
    Field(description='The number 42 is the id "42"'),
]
Context = bool | str | Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | None


class _Scoring(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, Context] = Field(init=False)

    explain: bool = Field(False, description="Add each item's `features`, and the `funnel`")
    has_own: bool = Field(False, description="You can serve this user yourself, if the answer has `use_own`")


class _Feed(_Scoring):
    k: int = Field(10, ge=1, le=MAX_K)
    # The scorer checks them.
    filters: Annotated[Filters | None, SkipValidation] = Field(None, description="Conditions on the videos' columns")
    cursor: str | None = Field(None, description="From the answer before, for the next page")


class RecommendRequest(_Feed):
    """Any other key is request context, such as `surface`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"user_id": "42", "k": 10}]})

    user_id: Id
    language: str | None = Field(None, max_length=MAX_ID_BYTES, description="Of trending and fresh videos")


class RelatedRequest(_Feed):
    """Any other key is request context, such as `surface`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"video_id": "v7", "user_id": "42", "k": 10}]})

    video_id: Id
    user_id: Id | None = None


class RankRequest(_Scoring):
    """Any other key is request context, such as `surface`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"user_id": "42", "video_ids": ["v7", "v8"]}]})

    user_id: Id
    video_ids: list[Id] = Field(max_length=MAX_CANDIDATES)


class Answer(BaseModel):
    request_id: str
    model: str | None = Field(description="Null only with `use_own`")
    experiment: str | None
    arm: str | None = Field(description="The user's arm, if the call takes part in an experiment")
    use_own: bool = Field(description="There are no items: use your own recommender. Only for a call with `has_own`")
    cursor: str | None = Field(description="Asks for the next page. Null if there is no more")
    degraded: list[str] = Field(description="The parts that failed or were slow, and were done without")
    items: list[Item]
    funnel: list[Stage] = Field([], description="Only with `explain`")


_CELLS: dict[str, dict[str, Any]] = {
    "VARCHAR": {"type": ["string", "number", "null"]},
    "VARCHAR[]": {"type": ["array", "string", "null"], "items": {"type": "string"}},
    "TIMESTAMP": {"type": ["string", "number", "null"], "description": "ISO 8601, or s, ms or µs since the epoch"},
    "BOOLEAN": {"type": ["boolean", "null"]},
    "DOUBLE": {"type": ["number", "null"], "minimum": 0},
    "INTEGER": {"type": ["integer", "null"], "minimum": 0},
}


def _row(table: Table, example: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema(
        {
            "type": "object",
            "description": "Other columns are kept. A row that does not fit is rejected alone.",
            "properties": {name: _CELLS[kind] for name, kind in COLUMNS[table].items() if name != "received_at"},
            "required": [ID_COLUMN[table]] if table in ID_COLUMN else ["user_id", "timestamp"],
            "examples": [example],
        }
    )


_WATCH = {"user_id": "42", "video_id": "v7", "timestamp": "2024-03-04T08:00Z", "watch_seconds": 95}
_VIDEO = {"video_id": "v7", "channel_id": "c1", "duration_seconds": 300}


class Events(RootModel[Any]):
    root: list[Annotated[Any, _row("events", _WATCH)]] = Field(max_length=MAX_BATCH_ROWS)


class Videos(RootModel[Any]):
    root: list[Annotated[Any, _row("videos", _VIDEO)]] = Field(max_length=MAX_BATCH_ROWS)


class Users(RootModel[Any]):
    root: list[Annotated[Any, _row("users", {"user_id": "42", "language": "en"})]] = Field(max_length=MAX_BATCH_ROWS)


class RowError(BaseModel):
    row: int = Field(description="Its place in the list, from 0")
    reason: str


class Written(BaseModel):
    """The three counts add up to the rows sent."""

    accepted: int
    duplicates: int
    rejected: int
    errors: list[RowError]

    @classmethod
    def of(cls, report: ImportReport) -> Self:
        errors = [RowError(row=error.line, reason=error.reason) for error in report.errors]
        return cls(accepted=report.accepted, duplicates=report.duplicates, rejected=report.rejected, errors=errors)


Problem = Literal["no_model", "model_not_loaded", "event_log", "online_store"]


class Readiness(BaseModel):
    status: Literal["ok", "degraded", "unready"]
    problems: list[Problem]
    model: str | None = Field(description="The one that this worker serves")
    log_position: int | None
    online_position: int | None


class Alive(BaseModel):
    status: Literal["ok"]


class Error(BaseModel):
    error: str = Field(description="The cause and the remedy")
