"""`daily`: keeping the served models fresh, without letting a bad day or a bad model through.

`running` opens a run and `steps` takes it through. `screening` and `shifts` check the new days, `refresher` renews one
model, `judging` compares two, `stages` follows a kind of model to its own data, and `tidying` bounds the disk.
"""

from nextwatch.training.refreshing.running import daily

__all__ = ["daily"]
