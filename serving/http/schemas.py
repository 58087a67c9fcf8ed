"""The bodies of requests and answers."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr

from nextwatch.serving.settings import MAX_CANDIDATES, MAX_K
from nextwatch.store.ingest import ImportReport

Id = StrictStr | StrictInt


class _ForUser(BaseModel):
    """Any other key is request context, such as `surface`."""

    model_config = ConfigDict(extra="allow")

    user_id: Id
    explain: bool = False


class RecommendRequest(_ForUser):
    k: int = Field(10, ge=1, le=MAX_K)


class RankRequest(_ForUser):
    video_ids: list[Id] = Field(max_length=MAX_CANDIDATES)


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
