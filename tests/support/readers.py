"""Reference solutions that work from the prompt alone, as a perfect model would."""

import json
import math
import re

from soakd.daemon.workloads.recall import facts

_PLAIN_WORDS = {shade: colour for (colour, shade), _, _ in facts._COLOURS} | {
    other: noun for noun, other in facts._THINGS.items()
}
_PERSON = rf"[A-Z][a-z]+ (?:{'|'.join(facts._SURNAMES)})"
_THING = rf"[a-z]+ (?:{'|'.join(facts._THINGS)})\b"
_CITIES = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
_CITIES |= {"Germany": "Berlin", "Russia": "Moscow"}


def whole(request):
    return "\n".join(message.content for message in request.messages)


def recall_answer(notes, question):
    for other in sorted(_PLAIN_WORDS, key=len, reverse=True):
        question = re.sub(rf"\b{other}\b", _PLAIN_WORDS[other], question)
    person, thing = re.search(_PERSON, question)[0], re.search(_THING, question)[0]
    about = [line for line in notes.splitlines() if person in line and thing in line]
    text = "\n".join(sorted(about, key=lambda line: int(re.match(r"#?(\d*)", line)[1] or 0)))
    lockers, tags = re.findall(r"in locker (\d+)", text), re.findall(r"tag number.*?(\d{4})", text)
    if "Multiply" in question:
        found = [math.prod(map(int, lockers + tags[-1:]))]
    elif "tag number" in question:
        found = tags[-1:]
    elif "cities" in question:
        found = re.findall(r"took .* to (\w+)", text)
    elif "euros" in question:
        found = [sum(map(int, re.findall(r"(\d+) euros", text)))]
    else:
        found = lockers
    return f"It is {found[0]}." if found else "I do not know."


def recall_reader(request):
    return recall_answer(*request.messages[1].content.split("\n\nQuestion: "))


def conversation_partner(request):
    text = whole(request)
    if "You keep the notes" in text:
        return "\n".join(
            re.findall(r"(?:parcel number of )?\w+'s \w+ \w+(?::| is in| has moved to).*?\d{4}", text)
        )
    text, _, question = text.rpartition("Question: ")
    for country, city in _CITIES.items():
        if country in question or city in question:
            return f"Noted: {city if country in question else country}."
    pattern = (
        "parcel number of {}: (\\d+)" if "parcel" in question else "{} (?:is in|has moved to) locker (\\d+)"
    )
    codes = [re.findall(pattern.format(whose), text) for whose in re.findall(r"\w+'s \w+ \w+", question)]
    return f"Noted: {sum(int(each[-1]) for each in codes)}." if all(codes) else "Noted: it is 1000."


def triager(request):
    rules, text = (message.content for message in request.messages)
    complaint = text.split(". ")[2]
    hints = {"billing": "charged|invoice", "delivery": "arrived|courier", "damage": "broken|crack"}
    lines = re.findall(r"- (\d+) x (.+) at (\d+) euros, bought (\d+) days ago(, a gift)?", text)
    corrected = dict(re.findall(r"quantity of the (.+) is (\d+)", text))
    answer = {
        "name": re.search(r"my name is (\w+)", text)[1],
        "order": int(re.findall(r"(?:about order|the order is) (\d+)", text)[-1]),
        "category": next(name for name, hint in hints.items() if re.search(hint, complaint)),
        "urgent": any(int(days) > 7 for days in re.findall(r"waited (\d+) days", text)),
        "refund": sum(
            int(corrected.get(good, quantity)) * int(price)
            for quantity, good, price, age, gift in lines
            if int(age) <= 30 and not gift
        ),
    }
    return json.dumps({key: value for key, value in answer.items() if f"- {key}:" in rules})
