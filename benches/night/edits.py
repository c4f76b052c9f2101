"""Makes a change again in a file that has moved on, and spells it as calls of the Edit tool."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from .upstream import lines_of


class DoesNotFit(Exception):
    """A line that the change removes is no longer in the file."""


def align(expected: list[str], actual: list[str]) -> dict[int, int]:
    """Maps the index of each expected line to its index in the actual file, if it is there."""
    places: dict[int, int] = {}
    # Each further round finds blocks that a merge has put in another order.
    while True:
        taken = set(places.values())
        left = [index for index in range(len(expected)) if index not in places]
        right = [index for index in range(len(actual)) if index not in taken]
        matcher = SequenceMatcher(
            None, [expected[index] for index in left], [actual[index] for index in right], False
        )
        found = {
            left[block.a + offset]: right[block.b + offset]
            for block in matcher.get_matching_blocks()
            for offset in range(block.size)
        }
        if not found:
            return places
        places.update(found)


def reapply(before: str | None, after: str | None, actual: str | None) -> str | None:
    """Changes `actual` as `before` was changed into `after`, and keeps its other lines."""
    if actual == before or after is None:
        return after
    old = lines_of(before)
    new = lines_of(after)
    lines = lines_of(actual)
    places = align(old, lines)
    # This has the text to put before each line, and at the end of the file.
    insertions = [""] * (len(lines) + 1)
    for kind, start, end, new_start, new_end in SequenceMatcher(
        None, old, new, False
    ).get_opcodes():
        if kind == "equal":
            continue
        for index in range(start, end):
            if index in places:
                lines[places[index]] = ""
            elif old[index].strip():
                raise DoesNotFit(old[index])
        anchor = next((index for index in reversed(range(end)) if index in places), None)
        insertions[0 if anchor is None else places[anchor] + 1] += "".join(new[new_start:new_end])
    return "".join(text + line for text, line in zip(insertions, [*lines, ""], strict=True))


def replacements(current: str, wanted: str) -> Iterator[tuple[str, str]]:
    """Yields pairs of an old and a new text. Each old text is unique once its turn has come."""
    lines = lines_of(current)
    new = lines_of(wanted)
    hunks = SequenceMatcher(None, lines, new, False).get_opcodes()
    for kind, start, end, new_start, new_end in reversed(hunks):
        if kind == "equal":
            continue
        text = "".join(lines)
        for context in range(1, len(lines) + 1):
            above = "".join(lines[max(0, start - context) : start])
            below = "".join(lines[end : end + context])
            old_text = above + "".join(lines[start:end]) + below
            if text.find(old_text) == text.rfind(old_text):
                break
        yield old_text, above + "".join(new[new_start:new_end]) + below
        lines[start:end] = new[new_start:new_end]
