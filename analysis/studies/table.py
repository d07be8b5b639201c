"""The judges that a study can name."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from soakd.analysis.studies import compare, envelope, fork_join, routing, stores
from soakd.analysis.studies.results import Findings, Results


@dataclass(frozen=True)
class Judge:
    judge: Callable[[Results], Findings]
    sweeps: tuple[str, ...] = ()  # that every arm must have
    across_tiers: bool = False  # otherwise each tier is judged by itself
    settled: Callable[[Results], bool] = lambda _: False  # so that more trials would tell nothing

    def findings(self, results: Results) -> Findings:
        tiers = results.design.tiers
        if self.across_tiers or len(tiers) == 1:
            findings = self.judge(results)
            compare.weigh_claims(results, findings)
            return findings
        findings = Findings()
        for tier in tiers:
            own = self.findings(Results(replace(results.design, tiers=[tier]), results.on(tier).rows))
            findings.conclusions += [f"On {tier}: {text}" for text in own.conclusions]
            findings.hypotheses += [f"On {tier}: {text}" for text in own.hypotheses]
            findings.tables += [replace(table, title=f"{table.title}, on {tier}") for table in own.tables]
        return findings


JUDGES = {
    "compare": Judge(compare.judge),
    "envelope": Judge(envelope.judge, sweeps=("context", "position")),
    "store": Judge(stores.judge),
    "fork_join": Judge(fork_join.judge, sweeps=("at_once",), settled=fork_join.proves_serial),
    "routing": Judge(routing.judge, across_tiers=True),
}
