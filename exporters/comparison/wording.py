"""A comparison in words."""

from collections.abc import Iterable, Iterator

from soakd.analysis.studies.figures import formatter, title
from soakd.analysis.studies.text import format_contrast
from soakd.analysis.studies.upgrade import Compared, UpgradeResult
from soakd.common.formatting import count, listing, seconds, sentences

STANDINGS = {
    "worse": "worse",
    "better": "better",
    "changed": "changed",
    "tie": "the same",
    "open": "not settled",
}


def name_of(figure: Compared) -> str:
    if figure.client:
        return f"{figure.client}'s {title(figure.name)}"
    return f"{title(figure.name)} on {figure.arm}" if figure.arm else title(figure.name)


def standing_of(figure: Compared) -> str:
    if figure.contrast is None:
        return "not measured"
    return "no worse" if figure.standing == "open" and figure.is_no_worse else STANDINGS[figure.standing]


def _moves(figures: Iterable[Compared]) -> str:
    moves = []
    for each in figures:
        if contrast := each.contrast:
            say = formatter(each.name)
            moves.append(f"{name_of(each)} ({say(contrast.before)} → {say(contrast.after)})")
    return listing(moves)


def decision(found: UpgradeResult, old: str, new: str) -> str:
    better = found.standing("better")
    match found.answer:
        case "dont" if not found.standing("worse"):
            return f"Don't take it: {new} finishes no generation."
        case "dont":
            gains = f"It is better in {_moves(better)}" if better else None
            return sentences(f"Don't take it: {new} is worse in {_moves(found.standing('worse'))}", gains)
        case "take":
            return f"Take it: {new} is better in {_moves(better)}, and worse in nothing."
        case "no_difference":
            return f"No difference: {new} is as good as {old}."
    if not all(found.tasks):
        return f"Cannot tell: no task ran on {new if found.tasks[0] else old}."
    if found.is_settled:
        return f"Cannot tell: neither side passes {listing(found.too_weak)}, so a loss there would not show."
    unsettled = [each for each in found.figures if each.is_in_doubt]
    doubts = [each for each in unsettled if each.contrast and each.contrast.looks_worse]
    return sentences(
        f"Cannot tell: a loss in {listing([*map(name_of, unsettled)], 'or')} is neither shown nor ruled out",
        f"So far {new} looks worse in {_moves(doubts)}" if doubts else None,
        f"It is better in {_moves(better)}" if better else None,
    )


def caveats(found: UpgradeResult, old: str, new: str) -> Iterator[str]:
    for name, errors, tasks in zip((old, new), found.errors, found.tasks, strict=True):
        if errors:
            yield f"On {name}, {errors:,} of {count(tasks, 'task')} ended in an error. Those did not pass."
    if found.too_weak and found.answer != "cannot_tell":
        yield f"Neither side passes {listing(found.too_weak)}, so a loss there would not show."
    for each in found.clients:
        wait, (before, after) = each.contrasts["wait_s"], each.turns
        causes = [f"`{cause}` ({seconds(x)} → {seconds(y)})" for cause, (x, y) in each.causes.items()]
        yield sentences(
            f"Of your own work, {each.client} had {count(before, 'turn')} before, and {after:,} after",
            f"Its wait for a call moved in {listing(causes)}" if wait and wait.matters and causes else None,
            None if wait else "Too few of them are alike to compare its wait",
        )


def figure_row(figure: Compared) -> list[str]:
    contrast, say = figure.contrast, formatter(figure.name)
    values = [say(contrast.before), say(contrast.after)] if contrast else ["–", "–"]
    pairs = f"{contrast.pairs:,}" if contrast else "–"
    return [name_of(figure), *values, format_contrast(contrast), pairs, standing_of(figure)]
