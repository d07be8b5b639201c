"""All of a study's findings in words: its judge's, then its claims, tier by tier."""

from dataclasses import replace

from soakd.analysis.studies.choice import TierChoice
from soakd.analysis.studies.claims import ClaimTest
from soakd.analysis.studies.compare import ArmComparison
from soakd.analysis.studies.containment import Containment
from soakd.analysis.studies.envelope import ContextEnvelope
from soakd.analysis.studies.fork_join import ParallelGain
from soakd.analysis.studies.judges import JudgeResult, Shortfall, StudyFindings
from soakd.analysis.studies.routing import TierRouting
from soakd.analysis.studies.stores import StoreScaling
from soakd.common.formatting import count
from soakd.exporters.study.figures import format_contrast, title
from soakd.exporters.study.text import StudyText
from soakd.exporters.study.wording import choice, compare, containment, envelope, fork_join, routing, stores


def describe_findings(findings: list[StudyFindings]) -> StudyText:
    """The first findings give the decision. Too little data is said before it."""
    text = StudyText()
    for each in findings:
        own = _describe_result(each.result)
        for test in each.claims:
            own.add_hypothesis(test.claim.reported, _evidence(test), test.holds)
        if each is findings[0]:
            text.decision = _too_little(each.shortfall) if each.shortfall else own.decision
        if own.decision and (each is not findings[0] or each.shortfall):
            own.conclusions.insert(0, f"{'A first look only. ' * bool(each.shortfall)}{own.decision}")
        before, after = ("", "") if each.tier is None else (f"On {each.tier}: ", f", on {each.tier}")
        text.conclusions += [before + line for line in own.conclusions]
        text.hypotheses += [before + line for line in own.hypotheses]
        text.tables += [replace(table, title=table.title + after) for table in own.tables]
    return text


def _too_little(shortfall: Shortfall) -> str:
    where = "of each arm" if shortfall.counts == "trial" else "at each size"
    return (
        f"Too little data to decide: {count(shortfall.has, shortfall.counts)} {where}, where it takes "
        f"{shortfall.needs}. Run it for longer, without --quick."
    )


def _describe_result(result: JudgeResult) -> StudyText:
    match result:
        case ArmComparison():
            return compare.describe(result)
        case TierChoice(found):
            lines = [choice.differences(name, found.baseline, own) for name, own in found.others.items()]
            return StudyText(choice.decision(found), lines)
        case Containment():
            return containment.describe(result)
        case ContextEnvelope():
            return envelope.describe(result)
        case ParallelGain():
            return fork_join.describe(result)
        case TierRouting():
            return routing.describe(result)
        case StoreScaling():
            return stores.describe(result)
        case None:
            return StudyText()


def _evidence(test: ClaimTest) -> str:
    if not test.contrast:
        return "too few pairs"
    claim = test.claim
    return f"{title(claim.figure)} {format_contrast(test.contrast)} with {claim.arm}, beside {claim.against}"
