"""How often a replay of 100 captured calls gives each answer, for made-up models that sample at random."""

import argparse
from collections import Counter

from soakd.analysis.studies.replay import judge_replay
from tests.support.replays import Model, replayed

NOISY, MOODY = Model(breaks=0.1, switches=0.1), Model(breaks=0.02, bad_conversations=0.2)
CASES = {
    "equal, with no flaws": (Model(), Model(), {}),
    "equal: both break a tenth, and switch between acting and talking in a tenth": (NOISY, NOISY, {}),
    "the same, in 5 conversations": (NOISY, NOISY, {"conversations": 5}),
    "equal: each fails in its own fifth of the conversations": (MOODY, MOODY, {}),
    "equal: each fails in its own half of 6 conversations": (
        *[Model(bad_conversations=0.5)] * 2,
        {"conversations": 6},
    ),
    "breaks a fifth of its tool calls; 70 of the calls act": (Model(), Model(breaks=0.2), {}),
    "the same, in 10 conversations": (Model(), Model(breaks=0.2), {"conversations": 10}),
    "the same, in 5 conversations ": (Model(), Model(breaks=0.2), {"conversations": 5}),
    "the same, where 50 act": (Model(), Model(breaks=0.2), {"acting": 0.5}),
    "the same, where 30 act": (Model(), Model(breaks=0.2), {"acting": 0.3}),
    "the same, where both also switch in a tenth": (Model(switches=0.1), Model(breaks=0.2, switches=0.1), {}),
    "the same, where the old tier breaks 2%": (Model(breaks=0.02), Model(breaks=0.2), {}),
    "no flaws, but other arguments in 70%": (Model(), Model(varies=0.7), {}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    seeds = parser.parse_args().seeds
    print("| The new model | Worse | Cannot tell | Not worse |\n|---|--:|--:|--:|")
    for name, (old, new, shape) in CASES.items():
        answers = Counter(judge_replay(replayed(seed, old, new, **shape)).answer for seed in range(seeds))
        counts = answers["dont"], answers["cannot_tell"], answers["take"] + answers["no_difference"]
        print(f"| {name.strip()} | {' | '.join(f'{n / seeds:.1%}' for n in counts)} |", flush=True)


if __name__ == "__main__":
    main()
