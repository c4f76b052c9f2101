"""The scratch folder, and the one way to start a program in it with a cleared environment."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class HarnessError(Exception):
    """The night cannot go on. The message names the cause."""


def to_text(data: bytes) -> str:
    """Decodes any bytes so that `to_bytes` gives them back."""
    return data.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Machine:
    """A developer's machine, with a home folder, a main checkout and that checkout's remote."""

    def __init__(self, root: Path, git_pcc: Path, claude: Path) -> None:
        self.root = root
        self.home = root / "home"
        self.checkout = self.home / "project"
        self.remote = root / "remote.git"
        self.temporary = root / "tmp"
        self.logs = root / "logs"
        programs = root / "bin"
        for folder in (self.home, self.temporary, self.logs, programs):
            folder.mkdir(parents=True)
        self.git_pcc = programs / "git-pcc"
        self.git_pcc.symlink_to(git_pcc)
        (programs / "claude").symlink_to(claude)
        (self.home / ".gitconfig").write_text("[user]\nname = User\nemail = user@example.com\n")
        self.environment = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def run(
        self,
        command: Sequence[str],
        folder: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """Runs a program, by default in the main checkout, and returns however it ended."""
        return subprocess.run(
            command,
            cwd=folder or self.checkout,
            env={**self.environment, **(variables or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )

    def git(self, *arguments: str, folder: Path | None = None) -> str:
        """Returns the output of a git command that must succeed."""
        result = self.run(["git", *arguments], folder)
        if result.returncode != 0:
            output = to_text(result.stdout + result.stderr)
            raise HarnessError(f"`git {' '.join(arguments)}` failed: {output}")
        return to_text(result.stdout)

    def file_at(self, commit: str, path: str) -> str | None:
        """Returns a file's text in a commit, or None if the commit has no such file."""
        result = self.run(["git", "cat-file", "blob", f"{commit}:{path}"])
        return to_text(result.stdout) if result.returncode == 0 else None

    def commits_of_main(self) -> list[str]:
        """Lists each commit that main has pointed to, oldest first."""
        newest_first = self.git("reflog", "--format=%H", "refs/heads/main").split()
        return list(dict.fromkeys(reversed(newest_first)))
