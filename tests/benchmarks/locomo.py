"""Do the questions that soakd makes from notes follow people's questions, as a folder grows?

It takes the path to LoCoMo (github.com/snap-research/locomo): its ZIP file, or its JSON file. Each session
becomes a note, and each turn a line. Both kinds of question are about the first quarter of a conversation,
and are asked again as the other quarters are added. The questions were tuned on every other conversation.
"""

import argparse
import json
import sqlite3
import tempfile
import zipfile
from collections import Counter, defaultdict
from itertools import count, takewhile
from pathlib import Path

import httpx
import numpy as np
from scipy.stats import spearmanr

from soakd.common.units import DAY
from soakd.daemon.workloads.recall.notes.ledger import Ledger
from soakd.daemon.workloads.recall.notes.passages import split
from soakd.daemon.workloads.recall.notes.survey import SurveyJob, survey
from soakd.daemon.workloads.recall.stores.base import keywords
from soakd.daemon.workloads.recall.stores.sqlite import FullText
from tests.support.notes import write_dated

RESULTS, QUARTERS, NOW = 10, (1, 2, 3, 4), 1.8e9
HALF_LIFE, WINDOW = 300, 40  # passages
BLUNT = ("every word", "latest 40")  # they find next to nothing for a person


def conversations(path):
    if path.suffix == ".json":
        return [each["conversation"] | {"qa": each["qa"]} for each in json.loads(path.read_text("utf-8"))]
    with zipfile.ZipFile(path) as archive:
        names = sorted(
            n for n in archive.namelist() if n.endswith(".json") and not Path(n).name.startswith(".")
        )
        return [json.loads(archive.read(name)) for name in names]


def line(turn):
    return " ".join(f"{turn['speaker']}: {turn['text']}".split())


def passages(sessions):
    return [passage.text for turns in sessions for turn in turns for passage in split(line(turn))]


def peoples(conversation, sessions):
    """Those that one turn answers."""
    turns = {turn["dia_id"]: turn for each in sessions for turn in each}
    return [
        (each["question"], set(passages([[turns[each["evidence"][0]]]])))
        for each in conversation["qa"]
        if len(each.get("evidence", [])) == 1 and each["evidence"][0] in turns
    ]


def soakds(sessions, seed):
    with tempfile.TemporaryDirectory() as scratch:
        (notes := Path(scratch, "notes")).mkdir()
        for number, turns in enumerate(sessions):
            write_dated(notes, NOW - (len(sessions) - number) * 7 * DAY, "\n\n".join(map(line, turns)))
        ledger = Ledger(Path(scratch, "state", "private"))
        survey(SurveyJob(str(notes), str(ledger.folder), seed, NOW, stands_in=False))
        return [(question.cue, {question.text}) for question in ledger.due(1000, NOW)]


def embedded(url, texts):
    vectors = []
    for first in range(0, len(texts), 64):
        reply = httpx.post(
            f"{url}/embeddings", json={"input": texts[first : first + 64]}, timeout=300, trust_env=False
        )
        vectors += [each["embedding"] for each in reply.raise_for_status().json()["data"]]
    return dict(zip(texts, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))


class Searches:
    def __init__(self, texts, vectors):
        self.words, self.vectors = [keywords(text) for text in texts], vectors
        self.matrix = np.array([vectors[text] for text in texts]) if vectors else None
        self.index = sqlite3.connect(":memory:")
        self.index.execute(FullText.schema)
        self.index.executemany("INSERT INTO memories (rowid, text) VALUES (?, ?)", enumerate(texts))

    def rankings(self, query):
        wanted, size = keywords(query), len(self.words)
        bm25 = self.index.execute(
            "SELECT rowid, -rank FROM memories WHERE memories MATCH ? ORDER BY rank, rowid DESC LIMIT 100",
            [" OR ".join(f'"{word}"' for word in wanted) or '""'],
        ).fetchall()
        shared = sorted(((len(wanted & words), n) for n, words in enumerate(self.words)), reverse=True)[
            :RESULTS
        ]
        ranked = {
            "FTS5": [n for n, _ in bm25],
            "FTS5, with recency": [
                n for n, _ in sorted(bm25, key=lambda r: -r[1] * 0.5 ** ((size - r[0]) / HALF_LIFE))
            ],
            "most words shared": [n for score, n in shared if score],
            "every word": [n for score, n in shared if score == len(wanted)],
        }
        if self.vectors:
            ranked["embeddings"], fused = np.argsort(-(self.matrix @ self.vectors[query])).tolist(), Counter()
            for kind in ("embeddings", "FTS5"):
                fused.update({n: 1 / (60 + rank) for rank, n in enumerate(ranked[kind][:50])})
            ranked["hybrid"] = [n for n, _ in fused.most_common()]
        return {kind: order[:RESULTS] for kind, order in ranked.items()} | {
            "latest 40": range(size)[-WINDOW:]
        }


def measure(chosen, embedder, seed):
    found = defaultdict(list)
    for conversation in chosen:
        sessions = list(takewhile(bool, (conversation.get(f"session_{n}") for n in count(1))))
        stores = [sessions[: round(len(sessions) * quarter / 4)] for quarter in QUARTERS]
        asked = {"people": peoples(conversation, stores[0]), "soakd": soakds(stores[0], seed)}
        every = [*passages(sessions), *(query for questions in asked.values() for query, _ in questions)]
        vectors = embedded(embedder, list(dict.fromkeys(every))) if embedder else None
        for quarter, texts in zip(QUARTERS, map(passages, stores), strict=True):
            searches = Searches(texts, vectors)
            for who, questions in asked.items():
                for query, answers in questions:
                    for kind, order in searches.rankings(query).items():
                        found[who, kind, quarter].append(any(texts[n] in answers for n in order))
    return found


def report(found):
    kinds = list(dict.fromkeys(kind for _, kind, _ in found))
    curves = {(who, kind): [np.mean(found[who, kind, q]) for q in QUARTERS] for who, kind, _ in found}
    print(
        f"{len(found['people', 'FTS5', 1])} questions by people, {len(found['soakd', 'FTS5', 1])} by soakd\n"
    )
    print("| Search | People's questions | soakd's | Share of their fall |\n|---|---|---|--:|")
    for kind in kinds:
        people, soakd = curves["people", kind], curves["soakd", kind]
        fall = people[0] - people[-1]
        share = f"{(soakd[0] - soakd[-1]) / fall:.1f}" if fall > 0.01 else "no fall"
        print(f"| {kind} | {people[0]:.0%} → {people[-1]:.0%} | {soakd[0]:.0%} → {soakd[-1]:.0%} | {share} |")
    for name, some in (
        ("all", kinds),
        (f"without {' and '.join(BLUNT)}", [k for k in kinds if k not in BLUNT]),
    ):
        rho = spearmanr(
            *(np.ravel([curves[who, kind] for kind in some]) for who in ("people", "soakd"))
        ).statistic
        print(f"\nRank correlation over {len(some) * len(QUARTERS)} stores, {name}: {rho:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    parser.add_argument(
        "--embedder", help="an OpenAI-compatible URL that ends in /v1; it adds two kinds of search"
    )
    parser.add_argument(
        "--tuning", action="store_true", help="score the half that the questions were tuned on"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    report(measure(conversations(options.locomo)[not options.tuning :: 2], options.embedder, options.seed))


if __name__ == "__main__":
    main()
