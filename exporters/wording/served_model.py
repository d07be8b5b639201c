"""Words for which model answers."""

from soakd.analysis.observations import served_model as observed
from soakd.common.formatting import moment, since
from soakd.exporters.wording.registry import word


@word.register
def _served_as_asked(seen: observed.ServedAsAsked) -> str:
    if seen.served == seen.asked:
        return f"{seen.asked} answers, as asked"
    return f"the latest reply to a request for {seen.asked} names {seen.served}"


@word.register
def _stand_in(seen: observed.StandIn) -> str:
    calls = f"all {seen.calls:,}" if seen.calls == seen.of_calls else f"{seen.calls:,} of {seen.of_calls:,}"
    if seen.end is None:
        return f"{seen.served} has answered in place of {seen.asked}{since(seen.start)}, in {calls} calls"
    when = f"from {moment(seen.start)} to {moment(seen.end)}"
    return f"{seen.served} answered in place of {seen.asked} {when}, in {calls} calls"


@word.register
def _stand_in_answers(seen: observed.StandInAnswers) -> str:
    return f"The change came with another model, {seen.served}"


@word.register
def _not_comparable(seen: observed.NotComparable) -> str:
    return f"{seen.signal.replace('_', ' ')} on {seen.series} cannot be compared with its baseline"
