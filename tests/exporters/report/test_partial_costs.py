from soakd.exporters.report import contents, formats
from soakd.storage.records import Traffic
from tests.support.runs import START, Run


def test_a_cost_says_what_it_covers(tmp_path):
    run = Run(tmp_path)
    for number, cost in enumerate((1, 2, None)):
        run.task(START + number, cost_usd=cost)
        run.add(Traffic(ts=START + number, gateway="home", model="some", cost_usd=cost))
    run.task(START + 3, outcome="skipped", reason="gave_way", cost_usd=4)
    run.add(Traffic(ts=START, gateway="home", model="all", cost_usd=5))
    text = formats.as_markdown(contents.build(run.write()))
    assert "Spent: $7.00 for 2 of 3 tasks" in text
    assert "| $3.00 for 2 of 3 calls |" in text and "| $5.00 |" in text
