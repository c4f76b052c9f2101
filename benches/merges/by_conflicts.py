#!/usr/bin/env python3
"""A driver for score.py that has git merge the file in a repository, and `git pcc conflicts --apply` resolve it.

usage: by_conflicts.py PROGRAM %O %A %B %P [OPTION...]
"""

import shutil
import subprocess
import sys
from pathlib import Path


def git(*args: str) -> int:
    identity = ["-c", "user.name=a", "-c", "user.email=a@localhost"]
    return subprocess.run(["git", *identity, *args], cwd="repo", capture_output=True, check=False).returncode


def main() -> int:
    program, base, ours, theirs, path, *options = sys.argv[1:]
    file = Path("repo", Path(path).name)
    file.parent.mkdir()
    for switch, version in (("init -b main", base), ("switch -c side", theirs), ("switch main", ours)):
        git(*switch.split())
        shutil.copyfile(version, file)
        git("add", ".")
        git("commit", "--allow-empty", "-m", version)
    git("merge", "side")
    status = subprocess.run([program, "conflicts", "--apply", *options], cwd="repo", check=False).returncode
    shutil.copyfile(file, ours)
    return status


if __name__ == "__main__":
    sys.exit(main())
