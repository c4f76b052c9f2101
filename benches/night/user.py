"""A user who works in the main checkout all night, and a colleague who pushes to its upstream."""

import itertools
import queue
import threading
import time
import traceback
from difflib import SequenceMatcher
from pathlib import Path

from .host_check import HostCheck
from .machine import HarnessError, to_bytes, to_text
from .model import Model
from .upstream import ABSENT, Change, lines_of

PAUSE_SECONDS = 6
# An edit of a file that an agent is changing stays uncommitted for this long.
EDITING_SECONDS = 3
COMMENT_MARKS = {
    **dict.fromkeys([".py", ".rb", ".sh", ".toml"], "#"),
    **dict.fromkeys([".c", ".go", ".java", ".js", ".rs", ".ts"], "//"),
}
DIARY = "night-diary.txt"
DRAFT = "night-draft.txt"
UNTRACKED = "night-untracked.txt"
COLLEAGUES_FILE = "night-colleague.txt"
# Each line that the user or the colleague writes has these words.
SIGNATURE = "Written at night, number"


class User:
    def __init__(self, model: Model, check: HostCheck) -> None:
        self.model = model
        self.check = check
        self.history = model.history
        self.timeline = model.timeline
        self.machine = check.machine
        self.colleague = self.machine.root / "colleague"
        self.numbers = itertools.count(1)
        # These are the paths and lines that main must have in the end.
        self.committed: list[tuple[str, str]] = []
        # These are the texts of the files that must still be uncommitted in the end.
        self.uncommitted = {DRAFT: "", UNTRACKED: ""}
        self.is_morning = threading.Event()
        self.thread = threading.Thread(target=self.work, daemon=True)

    def start(self) -> None:
        """Commits what `init` has written, publishes main, and begins to work."""
        git = self.machine.git
        for path in (DIARY, DRAFT):
            (self.machine.checkout / path).touch()
        git("add", "--force", ".pcc.toml", DIARY, DRAFT)
        git("commit", "--message", "Describe the sandbox")
        git("init", "--bare", "--initial-branch=main", str(self.machine.remote))
        git("remote", "add", "origin", str(self.machine.remote))
        git("push", "--set-upstream", "origin", "main")
        git("clone", str(self.machine.remote), str(self.colleague))
        self.edit_without_committing()
        self.thread.start()

    def stop(self) -> None:
        self.is_morning.set()
        self.thread.join()

    def work(self) -> None:
        steps = [
            self.comment_beside_an_agent,
            self.commit_to_the_diary,
            self.edit_without_committing,
            self.comment_beside_an_agent,
            self.move_the_upstream,
            self.pull_and_push,
        ]
        try:
            for step in itertools.cycle(steps):
                if self.is_morning.wait(PAUSE_SECONDS):
                    return
                step()
        except Exception:
            self.timeline.errors.append(traceback.format_exc())

    def new_line(self) -> str:
        return f"{SIGNATURE} {next(self.numbers)}.\n"

    def git(self, *arguments: str) -> None:
        """Gives a command again if it fails, as a person does when another git holds a lock."""
        for _ in range(10):
            try:
                self.machine.git(*arguments)
                return
            except HarnessError as error:
                self.timeline.count("git commands that the user had to repeat")
                self.timeline.note(str(error))
                time.sleep(1)
        self.machine.git(*arguments)

    def commit(self, path: str, line: str) -> None:
        self.git("commit", "--message", f"Write in {path}", "--", path)
        self.committed.append((path, line))
        self.timeline.count("commits of the user")
        self.timeline.note(f"the user has committed {path}")

    def commit_to_the_diary(self) -> None:
        line = self.new_line()
        append(self.machine.checkout / DIARY, line)
        self.commit(DIARY, line)

    def edit_without_committing(self) -> None:
        for path in self.uncommitted:
            line = self.new_line()
            append(self.machine.checkout / path, line)
            self.uncommitted[path] += line

    def comment_beside_an_agent(self) -> None:
        """Puts a comment where the agent that starts next is about to change a line."""
        while not self.model.started.empty():
            self.model.started.get()
        try:
            change = self.model.started.get(timeout=2 * PAUSE_SECONDS)
        except queue.Empty:
            return
        for path in change.paths:
            file = self.machine.checkout / path
            text = self.machine.file_at("main", path)
            # A change that deletes a file would rightly take the comment with it.
            will_be_deleted = ABSENT in list(self.history.weaves[path].modes.values())[1:]
            if file.suffix not in COMMENT_MARKS or not text or will_be_deleted:
                continue
            line = f"{COMMENT_MARKS[file.suffix]} {self.new_line()}"
            lines = lines_of(text)
            lines.insert(self.first_changed_line(change, path, lines), line)
            edited = "".join(lines)
            if not self.check.passes(
                "main", {path: (edited, self.history.weaves[path].mode(set()))}
            ):
                return
            # Like an editor, the user does not save over a file that has changed meanwhile.
            if file.exists() and to_text(file.read_bytes()) == text:
                file.write_bytes(to_bytes(edited))
                time.sleep(EDITING_SECONDS)
                self.commit(path, line)
                self.timeline.count("comments beside an agent's change")
            return

    def first_changed_line(self, change: Change, path: str, lines: list[str]) -> int:
        wanted = self.history.weaves[path].text(self.history.landed_in("main") | {change.number})
        for kind, start, end, _, _ in SequenceMatcher(None, lines, lines_of(wanted)).get_opcodes():
            is_the_users_own = end > start and all(SIGNATURE in line for line in lines[start:end])
            if kind != "equal" and not is_the_users_own:
                return min(start, len(lines) - 1)
        return 0

    def move_the_upstream(self) -> None:
        line = self.new_line()
        self.machine.git("pull", "--ff-only", folder=self.colleague)
        append(self.colleague / COLLEAGUES_FILE, line)
        self.machine.git("add", "--force", COLLEAGUES_FILE, folder=self.colleague)
        self.machine.git("commit", "--message", "Write from elsewhere", folder=self.colleague)
        self.machine.git("push", folder=self.colleague)
        self.git("fetch")
        self.timeline.count("moves of the upstream")

    def pull_and_push(self) -> None:
        self.git("pull", "--no-rebase", "--no-edit")
        self.git("push")
        pulled = lines_of((self.colleague / COLLEAGUES_FILE).read_text())[-1]
        self.committed.append((COLLEAGUES_FILE, pulled))
        self.timeline.note("the user has pulled and pushed")


def append(file: Path, line: str) -> None:
    with file.open("a") as stream:
        stream.write(line)
