"""Words for what an investigation found."""

from soakd.analysis.observations import investigations as observed
from soakd.common.formatting import count, moment
from soakd.exporters.wording.registry import word


@word.register
def _investigated(seen: observed.Investigated) -> str:
    rounds = count(seen.rounds, "round")
    return f"An investigation of {rounds} ended on {moment(seen.ended_ts)}. {seen.sentence.rstrip('.')}"


@word.register
def _may_be_spell(seen: observed.MayBeSpell) -> str:
    when = moment(seen.lasting_at)
    return f"No recorded change explains it, so it may pass. It becomes an incident if it lasts until {when}"


@word.register
def _on_first_baseline(seen: observed.OnFirstBaseline) -> str:
    return f"This rests on a first baseline of {count(seen.samples, 'sample')}, and is provisional"


@word.register
def _recovered(seen: observed.Recovered) -> str:
    samples = count(seen.samples, "sample")
    return f"It got worse on {moment(seen.worse_since)}, and has recovered, going by its latest {samples}"
