"""Writes the task file, with the dependencies that a careful planner would see and no others.

A task comes `after` a change whose lines or files it rewrites, or without which it fails the check.
Changes that only lie side by side stay independent, so that they conflict. Only a task that changes
more than two files says what it `touches`.
"""

import bisect
import re
from collections.abc import Set

from .host_check import HostCheck
from .machine import HarnessError
from .upstream import History

MAX_FILES_WITHOUT_TOUCHES = 2


class Planner:
    def __init__(self, history: History, check: HostCheck) -> None:
        self.history = history
        self.check = check
        # This has all that each change needs, directly or through other changes.
        self.needs: dict[int, set[int]] = {}
        self.verdicts: dict[frozenset[int], bool] = {}

    def task_file(self) -> str:
        if not self.passes(set()):
            raise HarnessError(f"the check fails before the first change; see {self.check.log}")
        for number in self.history.changes:
            self.find_needs(number)
        return "".join(self.task_line(number) for number in self.history.changes)

    def passes(self, applied: Set[int]) -> bool:
        key = frozenset(applied)
        if key not in self.verdicts:
            self.verdicts[key] = self.check.passes_with(self.history, applied)
        return self.verdicts[key]

    def find_needs(self, number: int) -> None:
        needs: set[int] = set()
        for earlier in self.history.changes[number].builds_on:
            needs |= {earlier, *self.needs[earlier]}

        def passes_after(last: int) -> bool:
            return self.passes({number, *needs, *range(1, last + 1)})

        while not passes_after(0):
            # The shortest run of earlier changes that makes the check pass ends with a needed one.
            missing = bisect.bisect_left(range(number), True, key=passes_after)
            if missing == number:
                raise HarnessError(
                    f"the check fails at upstream's own commit; see {self.check.log}, "
                    f"and give --fold {self.history.changes[number].commit}"
                )
            needs |= {missing, *self.needs[missing]}
        self.needs[number] = needs

    def task_line(self, number: int) -> str:
        changes = self.history.changes
        change = changes[number]
        # Brackets, ticks and the like have a meaning in a task file.
        subject = " ".join(re.findall(r"[\w.']+", change.subject))
        line = f"- [ ] Replay {change.name}: {subject} (name: {change.name})"
        needs = self.needs[number]
        direct = needs.difference(*(self.needs[earlier] for earlier in needs))
        if direct:
            line += f" (after: {', '.join(changes[earlier].name for earlier in sorted(direct))})"
        if len(change.paths) > MAX_FILES_WITHOUT_TOUCHES:
            line += f" (touches: {', '.join(change.paths)})"
        return line + "\n"
