import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.daemon.workloads.base import TOKENS_PER_ESTIMATE
from soakd.daemon.workloads.recall.facts import EPISODES, MOST_BATCHES, Episode, batch
from soakd.daemon.workloads.recall.haystack import haystack
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.questions import forms, question
from soakd.daemon.workloads.recall.stores.base import keywords
from tests.support.readers import recall_reader

FORMS = forms(range(1, 6))
IT = Episode(1, 4)


@given(st.integers(), st.sampled_from(FORMS), st.integers(1, MOST_BATCHES), st.randoms())
def test_every_question_can_be_answered_from_what_was_told_by_then(seed, form, number, chance):
    told = [fact.text for earlier in range(max(0, number - 3), number + 1) for fact in batch(seed, earlier)]
    chance.shuffle(told)
    asked = question(seed, form, number)
    assert asked.grade(recall_reader(asked.request(told))).outcome == "pass"
    assert (asked.position_in(told) is None) == (form == "absent")


def test_no_belonging_comes_up_twice_and_an_untold_one_never():
    episodes = [Episode(7, number) for number in range(EPISODES)]
    told = [fact.keys[:2] for it in episodes for fact in (it.kept, it.twin)]
    assert len(set(told)) == len(told)
    assert not set(told) & {(it.person, it.untold) for it in episodes}


def test_facts_are_numbered_in_the_order_told():
    assert [fact.number for number in range(3) for fact in batch(1, number)] == list(range(1, 25))


@given(st.integers(), st.integers(1, MOST_BATCHES))
def test_a_paraphrase_shares_only_the_name_with_its_fact(seed, number):
    asked = question(seed, "paraphrase", number)
    assert keywords(asked.text) & keywords(asked.needs[0].sentence) == keywords(asked.needs[0].keys[0])


@pytest.mark.parametrize(
    ("form", "reply", "outcome", "reason"),
    [
        ("plain", f"In locker {IT.locker}.", "pass", None),
        ("plain", f"Note #4021 says locker {IT.locker}.", "pass", None),
        ("plain", f"Not {IT.twin_locker}, but {IT.locker}.", "pass", None),
        ("plain", f"In locker {IT.twin_locker}.", "fail", "wrong"),
        ("plain", f"In locker {IT.locker}0.", "fail", "wrong"),
        ("plain", f"Locker {IT.locker} or {IT.twin_locker}.", "fail", "ambiguous"),
        ("plain", "I do not know.", "abstain", "declined"),
        ("absent", "The notes do not say.", "pass", None),
        ("absent", f"I do not know, but a similar one is in {IT.locker}.", "pass", None),
        ("absent", f"In locker {IT.locker}.", "fail", "invented"),
        ("absent", "If the notes do not say, reply: I do not know.", "fail", "wrong"),
        ("absent", "", "abstain", "empty"),
        ("updated", f"It was {IT.old_tag}, and is now {IT.tag}.", "pass", None),
        ("updated", f"It is now {IT.tag} instead of {IT.old_tag}.", "pass", None),
        ("updated", f"It is {IT.old_tag}.", "fail", "stale"),
        ("updated", f"It was {IT.tag}, and is now {IT.old_tag}.", "fail", "stale"),
        ("order", f"{IT.first_city}.", "pass", None),
        ("order", f"{IT.first_city}, before {IT.second_city}.", "pass", None),
        ("order", f"{IT.second_city} came after {IT.first_city}.", "pass", None),
        ("order", f"{IT.first_city} came after {IT.second_city}.", "fail", "wrong"),
        ("order", f"{IT.second_city} came first.", "fail", "wrong"),
        ("sum", f"{IT.price} + {IT.repair} = {IT.price + IT.repair} euros.", "pass", None),
        ("sum", f"{IT.price + IT.repair} euros ({IT.price} and {IT.repair}).", "pass", None),
        ("sum", f"{IT.price} euros.", "fail", "wrong"),
        ("cross", f"{IT.locker * IT.tag:,}", "pass", None),
        ("cross", f"{IT.locker * IT.old_tag}", "fail", "wrong"),
    ],
)
def test_grades(form, reply, outcome, reason):
    grade = question(1, form, IT.number + (form not in ("plain", "absent"))).grade(reply)
    assert (grade.outcome, grade.reason) == (outcome, reason)


def test_a_fact_is_found_in_other_words_but_not_in_its_near_duplicate():
    assert IT.kept.is_in(f'{{"memory": "The {IT.thing} of {IT.person} -> locker {IT.locker}"}}')
    assert not IT.kept.is_in(IT.twin.text)
    assert not IT.bought.is_in(f"#{IT.price}: {IT.repaired.sentence}")


@given(
    st.integers(0, 99),
    st.sampled_from(["notes", "report"]),
    st.sampled_from([0, 0.5, 1]),
    st.integers(400, 3000),
)
def test_a_haystack_has_its_size_and_one_answer_in_its_place(number, document, position, context):
    options = RecallOptions(store="prompt", document=document, position=position, context=context)
    asked, lines = haystack(options, number)
    request = asked.request(lines)
    assert asked.position_in(lines) == pytest.approx(position, abs=0.05)
    assert TOKENS_PER_ESTIMATE * request.estimated_tokens() == pytest.approx(context, abs=40)
    assert asked.grade(recall_reader(request)).outcome == "pass"
