"""Expected watch time against the simulator's truth, at low and high click rates and with few negatives.

python -m benchmarks.samples.calibration [--seeds N...]
"""

from collections import defaultdict

from benchmarks.harness.options import Options
from benchmarks.samples.trial import report, trial
from nextwatch.simulator import SiteConfig

SITES = {"1%": {"click_logit": -4.4, "users": 12_000}, "40%": {"click_logit": 0.9}}


def main():
    parser = Options(__doc__)
    parser.add_seeds(11, 12, 13)
    results = defaultdict(list)
    for seed in parser.parse_args().seeds:
        for rate, config in SITES.items():
            with trial(SiteConfig(seed=seed, **config)) as site:
                results[f"{rate}, every negative"].append(site.run())
                results[f"{rate}, a tenth"].append(site.run(keep_negatives=0.1))
    report(results, "Click rate, and negatives kept", "seconds")


if __name__ == "__main__":
    main()
