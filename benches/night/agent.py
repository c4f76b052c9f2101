"""The script that the model follows in one run of Claude Code."""

import base64
import re
import shlex
from collections.abc import Generator
from dataclasses import dataclass

from .edits import DoesNotFit, reapply, replacements
from .machine import to_bytes
from .timeline import Timeline
from .upstream import EXECUTABLE, Change, History

# A repair has begun as a rebase or as a merge. This goes to the commit that it was to build on.
START_OVER = """
if [ -d "$(git rev-parse --git-path rebase-merge)" ]; then
    onto=$(cat "$(git rev-parse --git-path rebase-merge/onto)")
    git rebase --abort
elif onto=$(git rev-parse --quiet --verify MERGE_HEAD); then
    git merge --abort
else
    onto=$(git log --format='%H %s' | grep -v {name} | head -n 1 | cut -d ' ' -f 1)
fi
git reset --quiet --hard "$onto"
"""
LOOK_AROUND = 'echo "at $(git rev-parse HEAD) in $PWD"'
# The Edit and Write tools take only text, and do not keep carriage returns as they are.
NOT_PLAIN_TEXT = re.compile("[\0\r\udc80-\udcff]")


@dataclass
class ToolCall:
    name: str
    input: dict[str, str | int]


# A script yields the tool calls of each turn, is sent their output, and returns its closing words.
Script = Generator[list[ToolCall], str, str]


def bash(command: str) -> ToolCall:
    return ToolCall("Bash", {"command": command})


def write_with_the_shell(path: str, text: str) -> ToolCall:
    encoded = base64.b64encode(to_bytes(text)).decode()
    file = shlex.quote(path)
    return bash(f'mkdir -p "$(dirname {file})" && echo {encoded} | base64 -d > {file}')


def calls_to_change(path: str, current: str | None, wanted: str | None) -> list[ToolCall]:
    if wanted is None:
        return [bash(f"rm {shlex.quote(path)}")]
    if NOT_PLAIN_TEXT.search(wanted + (current or "")):
        return [write_with_the_shell(path, wanted)]
    # Claude Code changes only files that it has read.
    calls = [] if current is None else [ToolCall("Read", {"file_path": path, "limit": 5})]
    if not current:
        return [*calls, ToolCall("Write", {"file_path": path, "content": wanted})]
    for old, new in replacements(current, wanted):
        calls.append(ToolCall("Edit", {"file_path": path, "old_string": old, "new_string": new}))
    return calls


def make_change(history: History, change: Change, is_repair: bool, timeline: Timeline) -> Script:
    """Makes a change, or what an interrupted run has left of it, and commits."""
    machine = history.machine
    start_over = START_OVER.format(name=change.name) if is_repair else ""
    output = yield [bash(start_over + LOOK_AROUND)]
    position = re.search(r"^at ([0-9a-f]{40,}) in (.+)$", output, re.MULTILINE)
    if position is None:
        return f"I cannot find the repository: {output}"
    head, workspace = position.groups()

    # The host has each commit that a run starts from, so the script reads the files there.
    base = machine.git("merge-base", head, *machine.commits_of_main()).strip()
    landed = history.landed_in(base) - {change.number}
    with_change = landed | {change.number}
    finish = []
    for path in change.paths:
        weave = history.weaves[path]
        try:
            wanted = reapply(
                weave.text(landed), weave.text(with_change), machine.file_at(base, path)
            )
        except DoesNotFit as error:
            return f"I cannot make the change, since {path} lacks the line {error}"
        current = machine.file_at(head, path)
        if current != wanted:
            calls = calls_to_change(f"{workspace}/{path}", current, wanted)
            timeline.count("Edit calls", sum(call.name == "Edit" for call in calls))
            output = yield calls
            if "<tool_use_error>" in output:
                timeline.count("refused tool calls")
                return f"I cannot make the change: {output}"
        if wanted is not None:
            sign = "+" if weave.mode(with_change) == EXECUTABLE else "-"
            finish.append(f"chmod {sign}x -- {shlex.quote(path)}")
        if wanted is not None or current is not None:
            finish.append(f"git add --force -- {shlex.quote(path)}")

    message = shlex.quote(f"Replay {change.name}: {change.subject}")
    finish.append(f"git diff --cached --quiet || git commit --quiet --message {message}")
    yield [bash("\n".join(finish))]
    return "Done."
