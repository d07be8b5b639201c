"""The bands of age by which notes are asked about and shown. The view recall_curve has the same."""

from bisect import bisect_right

from soakd.common.units import DAY

NOTE_AGES = {  # by the age at which each begins
    0: "under 1 d",
    DAY: "1-3 d",
    3 * DAY: "3-7 d",
    7 * DAY: "7-14 d",
    14 * DAY: "14-30 d",
    30 * DAY: "30-90 d",
    90 * DAY: "over 90 d",
}
OLD_NOTE_S = max(NOTE_AGES)
_STARTS_S = tuple(NOTE_AGES)


def band_start_s(age_s: float) -> int:
    return _STARTS_S[bisect_right(_STARTS_S, max(0, age_s)) - 1]
