"""How long the simulator takes to make a large log.

python -m benchmarks.scale.simulator [--users N]
"""

from benchmarks.harness import report, timing
from benchmarks.harness.options import Options
from nextwatch.simulator import SiteConfig, simulate


def main() -> None:
    parser = Options(__doc__)
    parser.add_number("--users", 60_000)
    config = SiteConfig(users=parser.parse_args().users, videos=30_000, channels=5_000, days=16)
    site, figures = timing.once(lambda: simulate(config))
    print(f"{len(site.events):,} events in {report.duration(figures['seconds'])}, and {report.size(figures['peak'])}")


if __name__ == "__main__":
    main()
