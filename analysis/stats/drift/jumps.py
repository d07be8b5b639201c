"""Large, sharp changes near either end of a run, which have not had the days that others need."""

import math

import numpy as np

from soakd.analysis.stats.drift.daily_use import cycle_allowance
from soakd.analysis.stats.drift.robust import median, prefix_sums, quantile, sigma
from soakd.analysis.stats.drift.samples import MIN_CHANGE
from soakd.analysis.stats.drift.slots import FEWEST_HELD_SLOTS, Slots, measure_noise, short_range_noise
from soakd.storage.columns import Floats

SMALLEST_JUMP = math.log(1.4)
SMALLEST_OPENING_JUMP = math.log(1.2)
PLAIN_JUMP = math.log(1.7)  # needs half the evidence, since a day's data gives only a rough error
JUMP_SIGMAS = 3.5
SHARP_SIGMAS = 7.0  # a smaller jump counts too, if it is this tall beside the machine's own noise
STRAGGLERS = 0.11  # the share of a jump's slots that may lie nearer the old level
STRAGGLERS_AFTER_SHORT_OPENING = 0.03
QUIET_OPENING_SHARE = 1 / 3


def jumps_near_ends(slots: Slots, levels: Floats, at_worst: Floats, worse: int) -> list[int]:
    """The first slot of each. Further in, a running median keeps a step without being told of it.

    `levels` have lost their cycle and spells, which can make a lull of an ordinary opening. So a
    third of an opening must look as good in `at_worst`, where nothing was taken off.
    """
    zone, count = 2 * slots.day, len(levels)
    windows = {
        (0, min(count, slots.shortest_level)),
        (0, min(count, 2 * zone)),
        (max(0, count - 2 * zone), count),
    }
    jumps: list[int] = []
    for start, end in sorted(windows, key=lambda window: (window[0], -window[1])):
        for onset in _likely_onsets(levels, start, end):
            if zone <= onset <= count - zone or any(abs(onset - other) < slots.hold for other in jumps):
                continue
            before = slice(max(0, min(start, onset - zone)), onset)
            after = slice(onset, min(count, max(end, onset + zone)))
            versions = [levels]
            if onset <= slots.day:
                quiet = worse * quantile(worse * at_worst[:onset], QUIET_OPENING_SHARE)
                versions.append(np.append(np.full(onset, quiet), levels[onset:]))
            if all(_lasts(slots, version, before, after, worse) for version in versions):
                jumps.append(onset)
    return sorted(jumps)


def unproven_jump(slots: Slots, levels: Floats, worse: int) -> int | None:
    """Where a young run jumped for the worse, if that could still prove to be a busy spell."""
    for onset in _likely_onsets(levels, 0, len(levels)):
        jump = worse * (median(levels[onset:][-3:]) - median(levels[:onset]))
        if jump > SMALLEST_JUMP and len(levels) - onset < slots.hold_after(onset):
            return onset
    return None


def _likely_onsets(levels: Floats, start: int, end: int) -> list[int]:
    """The best splits for a rise and for a fall: by size, and by rank, which a second jump cannot drag."""
    window = levels[start:end]
    before = np.arange(1, len(window))
    onsets: list[int] = []
    for scores in (window, np.searchsorted(np.sort(window), window).astype(float)):
        rises = -prefix_sums(scores - scores.mean())[1:-1] / np.sqrt(before * (len(window) - before))
        splits = [int(np.argmax(rises)), int(np.argmin(rises))]
        onsets += [start + 1 + split for split in splits[:: 1 if rises.max() > -rises.min() else -1]]
    return list(dict.fromkeys(onsets))


def _lasts(slots: Slots, levels: Floats, before: slice, after: slice, worse: int) -> bool:
    old, new = levels[before], levels[after]
    old_level, new_level = median(old), median(new)
    worsened = (new_level - old_level) * worse > 0
    # A run can start in a busy spell, so a short bad opening is no baseline. A short good one is,
    # and with days to compare it with it need not be as marked.
    shortest_old = (3 if slots.is_short_run else 2) if worsened else slots.hold
    good_opening = worsened and before.start == 0 and slots.spell <= len(old) <= slots.day < len(new) / 2
    size = abs(new_level - old_level) - cycle_allowance(slots, before, after)
    is_large = size >= (SMALLEST_OPENING_JUMP if good_opening else SMALLEST_JUMP)
    if not is_large and (size < MIN_CHANGE or not slots.knows_the_machine_by(after.start)):
        return False
    if len(old) < shortest_old or not slots.has_held(after.start):
        return False
    # Between two busy spells the level drops back. After a jump it does not.
    bad, bad_level, good_level = (new, new_level, old_level) if worsened else (old, old_level, new_level)
    stragglers = np.count_nonzero(np.abs(bad - good_level) < np.abs(bad - bad_level))
    # A few good hours are no baseline on a machine that has such hours now and then.
    allowed = STRAGGLERS if len(old) >= FEWEST_HELD_SLOTS else STRAGGLERS_AFTER_SHORT_OPENING
    if stragglers > allowed * (len(bad) - 1):
        return False
    if not is_large:
        history = np.concatenate([levels[: before.stop] - old_level, new - new_level])
        is_sharp = abs(new[0] - new_level) < size / 2
        return is_sharp and size > SHARP_SIGMAS * measure_noise(history, slots.day, 0.0).error_between(
            len(old), len(new)
        )
    residuals = np.concatenate([old - old_level, new - new_level])
    noise = short_range_noise(np.where(np.abs(residuals) > 2.5 * sigma(residuals), 0.0, residuals))
    error = noise.error_between(len(old), len(new))
    if len(old) < FEWEST_HELD_SLOTS:  # the best of many short openings, so it has more to prove
        samples = np.searchsorted(slots.of_sample, before.stop)
        return bool(samples >= FEWEST_HELD_SLOTS and size > (JUMP_SIGMAS + 1) * error)
    return size > min(JUMP_SIGMAS * error, max(PLAIN_JUMP, JUMP_SIGMAS / 2 * error))
