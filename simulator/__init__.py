"""A synthetic video site whose click probabilities and watch times are known."""

from nextwatch.simulator.api import Api, InProcess, OverHttp
from nextwatch.simulator.config import SiteConfig
from nextwatch.simulator.driver import Driver
from nextwatch.simulator.policy import LoggingPolicy, Policy, Requests
from nextwatch.simulator.run import Run, Simulation, simulate
from nextwatch.simulator.site import Site, Truth

__all__ = [
    "Api",
    "Driver",
    "InProcess",
    "LoggingPolicy",
    "OverHttp",
    "Policy",
    "Requests",
    "Run",
    "Simulation",
    "Site",
    "SiteConfig",
    "Truth",
    "simulate",
]
