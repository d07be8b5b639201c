"""The judges that a study can name, the test of its claims, and all of its findings in words."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from soakd.analysis.studies import compare, containment, envelope, fork_join, routing, stores
from soakd.analysis.studies.choice import TierChoice, choose_tier, decision, differences
from soakd.analysis.studies.estimates import LEAST_CHANGE, Contrast
from soakd.analysis.studies.figures import title
from soakd.analysis.studies.results import Claim, Results
from soakd.analysis.studies.text import StudyText, format_contrast
from soakd.common.formatting import count

_ENOUGH = (6, 10)  # trials: as many as the study's file asks for, within these

# None when too little was measured.
JudgeResult = (
    compare.ArmComparison
    | containment.Containment
    | TierChoice
    | envelope.ContextEnvelope
    | fork_join.ParallelGain
    | routing.TierRouting
    | stores.StoreScaling
    | None
)
_NEAR_ENOUGH = 1.25  # to a ratio that was measured on another system


@dataclass(frozen=True)
class ClaimTest:
    claim: Claim
    contrast: Contrast | None  # None with too few pairs
    holds: bool | None  # None is undecided


@dataclass(frozen=True)
class Shortfall:
    has: int
    needs: int
    counts: str  # trial, or task


@dataclass(frozen=True)
class StudyFindings:
    tier: str | None  # None when they cover all of the study's tiers
    result: JudgeResult
    claims: list[ClaimTest]
    shortfall: Shortfall | None = None


@dataclass(frozen=True)
class Judge:
    judge: Callable[[Results], JudgeResult]
    sweeps: tuple[str, ...] = ()  # that every arm must have
    across_tiers: bool = False  # otherwise each tier is judged by itself
    settled: Callable[[Results], bool] = lambda _: False  # so that running on would tell nothing
    tasks_in_a_figure: Callable[[Results], int] | None = None  # if it pools arms

    def findings(self, results: Results) -> list[StudyFindings]:
        tiers = results.design.tiers
        parts: dict[str | None, Results] = {None: results}
        if not self.across_tiers and len(tiers) != 1:
            parts = {t: Results(replace(results.design, tiers=[t]), results.on(t).rows) for t in tiers}
        found = [
            StudyFindings(tier, self.judge(own), check_claims(own), self._shortfall(own))
            for tier, own in parts.items()
        ]
        if len(parts) > 1:
            found.insert(0, StudyFindings(None, choose_tier(results), [], self._shortfall(results)))
        return found

    def _shortfall(self, results: Results) -> Shortfall | None:
        fewest, most = _ENOUGH
        needs = min(max(fewest, results.design.trials), most)
        has = self.tasks_in_a_figure(results) if self.tasks_in_a_figure else results.trials()
        if has >= needs or all(self.settled(results.on(tier)) for tier in results.design.tiers):
            return None
        return Shortfall(has, needs, "task" if self.tasks_in_a_figure else "trial")


JUDGES = {
    "compare": Judge(compare.judge),
    "envelope": Judge(
        envelope.judge, sweeps=("context", "position"), tasks_in_a_figure=envelope.tasks_at_a_size
    ),
    "containment": Judge(containment.judge),
    "store": Judge(stores.judge),
    "fork_join": Judge(fork_join.judge, sweeps=("at_once",), settled=fork_join.proves_serial),
    "routing": Judge(routing.judge, across_tiers=True),
}


def check_claims(results: Results) -> list[ClaimTest]:
    """Whether what others have reported holds here."""
    tests = []
    for claim in results.design.claims:
        contrast = results.of(claim.arm).against(results.of(claim.against), claim.figure)
        tests.append(ClaimTest(claim, contrast, _holds(claim, contrast) if contrast else None))
    return tests


def _ratio_holds(reported: float, contrast: Contrast) -> bool | None:
    """Whether the effect is about as strong as reported, or stronger."""
    if reported < 1:
        bound = reported * _NEAR_ENOUGH
        return True if contrast.high <= bound else False if contrast.low > bound else None
    bound = reported / _NEAR_ENOUGH
    return True if contrast.low >= bound else False if contrast.high < bound else None


def _holds(claim: Claim, contrast: Contrast) -> bool | None:
    if claim.ratio is not None:
        return _ratio_holds(claim.ratio, contrast) if contrast.is_ratio else None
    if not claim.difference:  # that nothing is lost
        lost = contrast.value < 0 and contrast.found()
        return True if contrast.low > -LEAST_CHANGE else False if lost else None
    sign = 1 if claim.difference > 0 else -1
    if max(sign * contrast.low, sign * contrast.high) < abs(claim.difference):
        return False
    return True if sign * contrast.value > 0 and contrast.found() else None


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
        case compare.ArmComparison():
            return compare.describe(result)
        case TierChoice(found):
            lines = [differences(name, found.baseline, own) for name, own in found.others.items()]
            return StudyText(decision(found), lines)
        case containment.Containment():
            return containment.describe(result)
        case envelope.ContextEnvelope():
            return envelope.describe(result)
        case fork_join.ParallelGain():
            return fork_join.describe(result)
        case routing.TierRouting():
            return routing.describe(result)
        case stores.StoreScaling():
            return stores.describe(result)
        case None:
            return StudyText()


def _evidence(test: ClaimTest) -> str:
    if not test.contrast:
        return "too few pairs"
    claim = test.claim
    return f"{title(claim.figure)} {format_contrast(test.contrast)} with {claim.arm}, beside {claim.against}"
