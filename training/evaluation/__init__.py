"""How well a model does on what it has not seen."""

from nextwatch.training.evaluation.report import Evaluation
from nextwatch.training.evaluation.running import EvaluateSettings, evaluate

__all__ = ["EvaluateSettings", "Evaluation", "evaluate"]
