"""The settings of a simulated site."""

from pydantic import BaseModel, ConfigDict, Field


class SiteConfig(BaseModel):
    """The defaults give the demo. A strength is in log-odds of a click, and 0 removes its effect."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(0, ge=0)
    users: int = Field(2000, gt=0)
    videos: int = Field(1500, gt=0)
    channels: int = Field(250, gt=0)
    days: float = Field(14, gt=0)
    activity: float = Field(0.4, gt=0, description="Visits a day by the average user")
    page_size: int = Field(8, gt=0, le=100)
    search_share: float = Field(0.3, ge=0, le=1, description="Visits that begin with a search")
    late_share: float = Field(0.03, ge=0, le=1, description="Pages and searches that are reported late")
    scroll: float = Field(1, gt=0, le=1, description="The chance that a user who sees a slot sees the next")
    log_served: bool = Field(False, description="Whether every slot, seen or not, is also a `served` event")
    convert_rate: float = Field(0, ge=0, le=1, description="Conversions per click of a video watched to the end")
    convert_days: float = Field(7, gt=0, description="The longest delay of a conversion")

    click_logit: float = Field(-0.7, description="The intercept, which sets the click rate")
    taste: float = Field(0.7, ge=0, description="Per standard deviation of affinity")
    quality: float = Field(0.4, ge=0, description="Per standard deviation of a video's quality")
    eagerness: float = Field(0.4, ge=0, description="Per standard deviation of a user's readiness to click")
    language: float = Field(2.0, ge=0, description="Lost by a video in an unrelated language")
    recency: float = Field(1.5, ge=0, description="Gained by a channel that the user has just watched")
    fatigue: float = Field(0.8, ge=0, description="Lost per unit of ln(1 + earlier impressions)")
    freshness: float = Field(0.8, ge=0, description="Gained by a video that has just been published")
    intent: float = Field(1.2, ge=0, description="Gained by a topic that the user has just searched for")
    rewatch: float = Field(2.0, ge=0, description="Lost by a video that the user has already watched")
    position_bias: float = Field(0.5, ge=0, description="Lost per unit of ln(position)")
    surface_gap: float = Field(0.7, ge=0, description="Lost on the related surface, against home")
