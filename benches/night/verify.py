"""Finds what is wrong in the morning. Each function yields a sentence for each fault."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any

from .host_check import HostCheck
from .machine import Machine, to_text
from .scheduler import KILLS
from .timeline import Timeline, most_at_once
from .upstream import History, lines_of
from .user import DRAFT, SIGNATURE, UNTRACKED, User

PERCENT_THAT_MUST_LAND = 96
# A background refresh may still be at work when `work` ends.
SECONDS_FOR_PROCESSES_TO_END = 30

# This is a task as `git pcc task list --json` prints it.
Task = dict[str, Any]


def outcomes(history: History, check: HostCheck, tasks: list[Task], status: int) -> Iterator[str]:
    """Enough tasks have landed, each state agrees with main, and the others' reasons are true."""
    by_name = {task["name"]: task for task in tasks}
    on_main = history.landed_in("main")
    total = len(history.changes)
    if 100 * len(on_main) < PERCENT_THAT_MUST_LAND * total:
        yield f"Only {len(on_main)} of {total} tasks have landed."
    if status != (0 if len(on_main) == total else 1):
        yield f"`work` exited with {status}, with {len(on_main)} of {total} tasks landed."
    for number, change in history.changes.items():
        task = by_name[change.name]
        if (task["state"] == "landed") != (number in on_main):
            yield f"{change.name} is {task['state']}, which main's history contradicts."
        if task["state"] == "landed":
            continue
        reason = task["reason"] or ""
        if "a sandbox changed" in reason:
            is_true = any(path in reason for path in change.paths)
        elif task["state"] == "waiting":
            missing = [name for name in task["after"] if by_name[name]["state"] != "landed"]
            is_true = any(name in reason for name in missing)
        else:
            is_true = "check" in reason and not check.passes_with(history, on_main | {number})
        if not is_true:
            yield f"{change.name} is {task['state']} for a reason that is not borne out: {reason}"


def main_was_green(machine: Machine, check: HostCheck) -> Iterator[str]:
    for commit in machine.commits_of_main():
        if not check.passes(commit, {}):
            yield f"The check fails at {commit}, which main pointed to; see {check.log}."


def without_the_users_lines(text: str | None) -> list[str]:
    return [line for line in lines_of(text) if SIGNATURE not in line]


def main_has_the_changes(history: History, timeline: Timeline) -> Iterator[str]:
    """Each file has the lines that upstream gives it. A merge may order additions in its own way."""
    landed = history.landed_in("main")
    for path, weave in history.weaves.items():
        expected_text = weave.text(landed)
        actual_text = history.machine.file_at("main", path)
        expected = lines_of(expected_text)
        actual = without_the_users_lines(actual_text)
        if (expected_text is None) != (actual_text is None):
            yield f"{path} should {'not ' if expected_text is None else ''}exist on main."
        elif actual == expected:
            timeline.count("files that are exactly upstream's")
        elif Counter(filter(str.strip, actual)) == Counter(filter(str.strip, expected)):
            timeline.count("files with upstream's lines in another order or spacing")
            timeline.note(f"{path} has upstream's lines in another order or spacing")
        else:
            yield f"{path} on main does not have the lines that the landed changes give it."


def users_work_survives(history: History, user: User) -> Iterator[str]:
    machine = history.machine
    for path, line in user.committed:
        text = machine.file_at("main", path)
        if (text or "").count(line) != 1:
            yield f"{path} on main does not have the user's line {line.strip()!r} exactly once."
    for commit in machine.commits_of_main():
        if machine.run(["git", "merge-base", "--is-ancestor", commit, "main"]).returncode != 0:
            yield f"main has lost the commit {commit}."
    for path, text in user.uncommitted.items():
        file = machine.checkout / path
        if not file.exists() or file.read_text() != text:
            yield f"The user's uncommitted edits of {path} are lost."
    status = machine.git("status", "--porcelain").splitlines()
    if status != [f" M {DRAFT}", f"?? {UNTRACKED}"]:
        yield f"The main checkout's status is not what the user left: {status}"


def processes_in(root: Path) -> list[str]:
    """Lists this user's other processes that work in the folder, or name a path below it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if int(process.name) == os.getpid() or process.stat().st_uid != os.getuid():
                continue
            command = to_text((process / "cmdline").read_bytes()).replace("\0", " ")
            if f"{root}/" in command or (process / "cwd").readlink().is_relative_to(root):
                found.append(f"{process.name} {command[:200]}")
        except OSError:
            # The process has ended meanwhile.
            continue
    return found


def nothing_is_left(machine: Machine, unlanded: Set[str]) -> Iterator[str]:
    """Only the sessions of the tasks that have not landed may remain."""
    deadline = time.time() + SECONDS_FOR_PROCESSES_TO_END
    while processes_in(machine.root) and time.time() < deadline:
        time.sleep(1)
    for process in processes_in(machine.root):
        yield f"A process is left: {process}"

    git_dir = machine.checkout / ".git"
    sessions = [*machine.home.glob("project.pcc/*"), *git_dir.glob("worktrees/*")]
    files = [path for path in sessions if path.name not in unlanded]
    for pattern in ("pcc/runs/*", "pcc/underway/*", "pcc/writing/*", "*.lock", "refs/**/*.lock"):
        files += git_dir.glob(pattern)
    files += [path for path in git_dir.glob("objects/**/*") if re.match("tmp|incoming", path.name)]
    for path in [*files, *machine.temporary.iterdir()]:
        yield f"A file is left: {path}"

    fsck = machine.run(["git", "fsck", "--no-dangling"])
    if fsck.returncode != 0:
        yield f"The repository is damaged: {to_text(fsck.stdout + fsck.stderr)}"


def no_ref_is_left(machine: Machine, tasks: list[Task], timeline: Timeline) -> Iterator[str]:
    """git-pcc never deletes the edits of an interrupted repair, but it must tell of them."""
    unlanded = [task["name"] for task in tasks if task["state"] != "landed"]
    expected = {"refs/heads/main", *(f"refs/heads/pcc/{name}" for name in unlanded)}
    warnings = [warning for task in tasks for warning in task["warnings"]]
    for ref in machine.git("for-each-ref", "--format=%(refname)").split():
        kept = re.fullmatch(r"refs/pcc/runs/(\w+)/kept/unfinished", ref)
        if kept and any(kept[1] in warning for warning in warnings):
            timeline.count("refs that keep an unfinished repair, each with a warning")
        elif ref not in expected and not ref.startswith("refs/remotes/origin/"):
            yield f"A ref is left: {ref}"


def night_was_rough(timeline: Timeline) -> Iterator[str]:
    """A night in which a disturbance did not happen proves nothing about it."""
    for error in timeline.errors:
        yield f"The harness has failed: {error}"
    if timeline.counts["kills"] < KILLS:
        yield f"The scheduler was killed only {timeline.counts['kills']} times."
    if most_at_once(timeline.of_kind("agent")) < 2:
        yield "No two agents ran at once."
    for what in (
        "requests that met the usage limit",
        "requests that met the outage",
        "checks that were made to fail",
        "repairs",
        "commits of the user",
        "moves of the upstream",
    ):
        if timeline.counts[what] == 0:
            yield f"There were no {what}."
