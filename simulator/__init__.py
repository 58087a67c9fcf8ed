"""A synthetic video site whose click probabilities and watch times are known."""

from nextwatch.simulator.config import SiteConfig
from nextwatch.simulator.policy import LoggingPolicy, Policy, Requests
from nextwatch.simulator.run import Run, Simulation, simulate
from nextwatch.simulator.site import Site, Truth

__all__ = [
    "LoggingPolicy",
    "Policy",
    "Requests",
    "Run",
    "Simulation",
    "Site",
    "SiteConfig",
    "Truth",
    "simulate",
]
