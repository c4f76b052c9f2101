"""Reads consecutive upstream changes, and tells what the files hold with any subset of them.

Tasks land in another order than upstream's. So each file is kept as a weave: every line that it
ever had, in order, each with the change that added it and the change that removed it.
"""

import re
from collections.abc import Set
from dataclasses import dataclass, field

from .machine import HarnessError, Machine

# This number stands for the commit that the first change builds on.
START = 0
ABSENT = "000000"
EXECUTABLE = "100755"
HUNK_HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
TASK_NAME = re.compile(r"\bchange-(\d+)\b")


def lines_of(text: str | None) -> list[str]:
    """Splits a text as git does, only after line feeds."""
    return re.findall(r"[^\n]*\n|[^\n]+", text or "")


@dataclass
class Change:
    number: int
    commit: str
    subject: str
    paths: list[str] = field(default_factory=list)
    # These are the earlier changes without which this one cannot be written down.
    builds_on: set[int] = field(default_factory=set)

    @property
    def name(self) -> str:
        return f"change-{self.number:02}"


@dataclass
class Line:
    text: str
    added_by: int
    removed_by: int | None = None


@dataclass
class Weave:
    lines: list[Line]
    # This has the file's mode after each change that created it, deleted it or set its mode.
    modes: dict[int, str]

    def mode(self, applied: Set[int]) -> str:
        return self.modes[max(self.modes.keys() & {START, *applied})]

    def text(self, applied: Set[int]) -> str | None:
        if self.mode(applied) == ABSENT:
            return None
        present = {START, *applied}
        return "".join(
            line.text
            for line in self.lines
            if line.added_by in present and line.removed_by not in present
        )

    def record(self, change: Change, diff: str, new_text: str | None) -> None:
        """Adds a change, given as a diff without context, and notes what it builds on."""
        old = [line for line in self.lines if line.removed_by is None]
        places = [index for index, line in enumerate(self.lines) if line.removed_by is None]
        new = lines_of(new_text)
        for header in reversed(list(HUNK_HEADER.finditer(diff))):
            old_count = int(header[2] or 1)
            first = int(header[1]) - 1 if old_count else int(header[1])
            end = first + old_count
            for line in old[first:end]:
                line.removed_by = change.number
                change.builds_on.add(line.added_by)
            if 0 < first and end < len(old) and old[first - 1].added_by == old[end].added_by:
                change.builds_on.add(old[end].added_by)
            first_new = int(header[3]) - 1
            added = new[first_new : first_new + int(header[4] or 1)]
            place = places[end] if end < len(places) else len(self.lines)
            self.lines[place:place] = [Line(text, change.number) for text in added]


class History:
    """The last changes along the first parents of a commit. Empty commits do not count.

    A commit of `folded` makes one change together with the commit that follows it.
    """

    def __init__(self, machine: Machine, last: str, count: int, folded: Set[str]) -> None:
        self.machine = machine
        self.changes: dict[int, Change] = {}
        self.weaves: dict[str, Weave] = {}
        log = machine.git("log", "--first-parent", "--format=%H %T", last)
        entries = [line.split() for line in log.splitlines() if line.split()[0] not in folded]
        pairs = zip(entries, entries[1:], strict=False)
        steps = [(parent[0], child[0]) for child, parent in pairs if parent[1] != child[1]][:count]
        if len(steps) < count:
            raise HarnessError(f"there are only {len(steps)} changes; give a lower --count")
        self.start = steps[-1][0]
        for number, (parent, commit) in enumerate(reversed(steps), start=1):
            self.changes[number] = self.read_change(number, parent, commit)

    def read_change(self, number: int, parent: str, commit: str) -> Change:
        git = self.machine.git
        change = Change(number, commit, git("log", "-1", "--format=%s", commit).strip())
        fields = git("diff-tree", "-r", "-z", parent, commit).split("\0")[:-1]
        for summary, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode = summary.removeprefix(":").split()[:2]
            if not {old_mode, new_mode} <= {ABSENT, EXECUTABLE, "100644"}:
                raise HarnessError(
                    f"{commit} changes the link or submodule {path}; give another --last"
                )
            if path not in self.weaves:
                lines = lines_of(self.machine.file_at(parent, path))
                self.weaves[path] = Weave([Line(text, START) for text in lines], {START: old_mode})
            weave = self.weaves[path]
            diff = git("diff", "-U0", "--text", "--patience", parent, commit, "--", path)
            weave.record(change, diff, self.machine.file_at(commit, path))
            change.builds_on.add(max(weave.modes))
            if new_mode != old_mode:
                weave.modes[number] = new_mode
            change.paths.append(path)
        change.builds_on.discard(START)
        return change

    def landed_in(self, commit: str) -> set[int]:
        """Returns the changes that the subjects of a commit's history name."""
        subjects = self.machine.git("log", "--format=%s", f"{self.start}..{commit}")
        return {int(number) for number in TASK_NAME.findall(subjects)}
