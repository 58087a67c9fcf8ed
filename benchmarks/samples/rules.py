"""The bias of each rule for negatives, and of each for late conversions, against the simulator's truth.

python -m benchmarks.samples.rules [--seeds N...]
"""

from collections import defaultdict

from benchmarks.harness.options import Options
from benchmarks.samples.trial import report, trial
from nextwatch.simulator import SiteConfig

NEGATIVES = ("seen", "served", "above_click", "above_click_sampled")
LATE = ("keep_positives", "drop_open", "ignore")


def main():
    parser = Options(__doc__)
    parser.add_seeds(11, 12, 13)
    negatives, late = defaultdict(list), defaultdict(list)
    for seed in parser.parse_args().seeds:
        with trial(SiteConfig(seed=seed, scroll=0.8, log_served=True)) as site:
            for rule in NEGATIVES:
                negatives[f"`{rule}`"].append(site.run(negative_rule=rule))
        with trial(SiteConfig(seed=seed, convert_rate=0.2)) as site:
            for rule in LATE:
                late[f"`{rule}`"].append(site.run(late_conversions=rule))
    report(negatives, "`negative_rule`", "seconds")
    report(late, "`late_conversions`", "converts")


if __name__ == "__main__":
    main()
