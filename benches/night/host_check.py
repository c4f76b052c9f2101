"""Runs the project's check without git-pcc, so that its verdicts can be compared with the truth."""

import tempfile
from collections.abc import Mapping, Set
from pathlib import Path

from .machine import HarnessError, Machine, to_bytes
from .upstream import EXECUTABLE, History


class HostCheck:
    def __init__(self, machine: Machine, command: str, variables: Mapping[str, str]) -> None:
        self.machine = machine
        self.command = command
        self.variables = variables
        self.log = machine.logs / "host-check-failures.log"

    def passes(self, commit: str, files: Mapping[str, tuple[str | None, str]]) -> bool:
        """Checks a commit in which some files have another text and mode, or are deleted."""
        with tempfile.TemporaryDirectory(dir=self.machine.root, prefix="check-") as scratch:
            folder = Path(scratch, "project")
            folder.mkdir()
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            export = ["git", f"--work-tree={folder}", "read-tree", "--reset", "-u", commit]
            if self.machine.run(export, variables=index).returncode != 0:
                raise HarnessError(f"cannot write the files of {commit} to {folder}")
            for path, (text, mode) in files.items():
                file = folder / path
                if text is None:
                    file.unlink(missing_ok=True)
                    continue
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(to_bytes(text))
                file.chmod(0o755 if mode == EXECUTABLE else 0o644)
            variables = {"TMPDIR": scratch, **self.variables}
            result = self.machine.run(["sh", "-c", self.command], folder, variables)
        if result.returncode != 0:
            with self.log.open("ab") as log:
                log.write(f"\n== {commit}\n".encode() + result.stdout + result.stderr)
        return result.returncode == 0

    def passes_with(self, history: History, applied: Set[int]) -> bool:
        """Checks the first commit together with these upstream changes."""
        files = {
            path: (weave.text(applied), weave.mode(applied))
            for path, weave in history.weaves.items()
        }
        return self.passes(history.start, files)
