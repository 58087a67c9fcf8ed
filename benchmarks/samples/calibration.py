"""Expected watch time against the simulator's truth, at low and high click rates and with few negatives.

python benchmarks/samples/calibration.py [SEED...]
"""

import sys
from collections import defaultdict

from trial import report, trial

from nextwatch.simulator import SiteConfig

SITES = {"1%": {"click_logit": -4.4, "users": 12_000}, "40%": {"click_logit": 0.9}}

if __name__ == "__main__":
    results = defaultdict(list)
    for seed in sys.argv[1:] or (11, 12, 13):
        for rate, config in SITES.items():
            with trial(SiteConfig(seed=int(seed), **config)) as site:
                results[f"{rate}, every negative"].append(site.run())
                results[f"{rate}, a tenth"].append(site.run(keep_negatives=0.1))
    report(results, "Click rate, and negatives kept", "seconds")
