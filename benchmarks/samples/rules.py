"""The bias of each rule for negatives, and of each for late conversions, against the simulator's truth.

python benchmarks/samples/rules.py [SEED...]
"""

import sys
from collections import defaultdict

from trial import report, trial

from nextwatch.simulator import SiteConfig

NEGATIVES = ("seen", "served", "above_click", "above_click_sampled")
LATE = ("keep_positives", "drop_open", "ignore")

if __name__ == "__main__":
    negatives, late = defaultdict(list), defaultdict(list)
    for seed in sys.argv[1:] or (11, 12, 13):
        with trial(SiteConfig(seed=int(seed), scroll=0.8, log_served=True)) as site:
            for rule in NEGATIVES:
                negatives[f"`{rule}`"].append(site.run(negative_rule=rule))
        with trial(SiteConfig(seed=int(seed), convert_rate=0.2)) as site:
            for rule in LATE:
                late[f"`{rule}`"].append(site.run(late_conversions=rule))
    report(negatives, "`negative_rule`", "seconds")
    report(late, "`late_conversions`", "converts")
