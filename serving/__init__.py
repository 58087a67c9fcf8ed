"""The two-stage scorer, its feature log, and the audit of that log."""

from nextwatch.serving.answers import Item, Recommendation
from nextwatch.serving.feature_log.audit import AuditReport, audit
from nextwatch.serving.recommender import Recommender
from nextwatch.serving.scoring import score

__all__ = ["AuditReport", "Item", "Recommendation", "Recommender", "audit", "score"]
