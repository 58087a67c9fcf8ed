"""Online Bayesian ranking: a posterior over corrections to the ranker, and Thompson sampling from it.

A `learner` reads `feedback` from the log, weighs it by the site's `habits`, and has `fitting` make a posterior of it.
That goes on the `shelf`, from which every worker takes it. `learning` keeps a learner going for each one in use.
"""

from nextwatch.serving.bayes.shelf import summaries
from nextwatch.serving.bayes.summary import Summary

__all__ = ["Summary", "summaries"]
