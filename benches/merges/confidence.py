#!/usr/bin/env python3
"""Print crates/pcc-merge/src/model/confidence.toml: how often each strategy gave what the authors committed.

A safe strategy is judged on the pure conflicts that it helped to resolve at default settings, and a
likely one on those that it helped to resolve with --likely. Any other is judged, at --min-confidence 0,
on those in which it was the only such strategy.
take_theirs and keep_both are judged on the same files as take_ours, in its place.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from score import MATCHED, compare

CONFLICT = re.compile(rb"^<{7} ours\r?\n(.*?)^={7}\r?\n(.*?)^>{7} theirs\r?\n", re.MULTILINE | re.DOTALL)
IN_PLACE_OF_OURS = {"take_theirs": rb"\2", "keep_both": rb"\1\2"}


def resolve(program: Path, case: Path, options: list[str], settle: bytes = rb"\g<0>") -> tuple[set[str], bool]:
    """Return the strategies that resolved a case, and whether it matched with `settle` for each conflict left."""
    about = json.loads((case / "case.json").read_text())
    base, ours, theirs, merged = (case / f"{role}{Path(about['path']).suffix}" for role in ("base", "ours", "theirs", "merged"))
    with tempfile.TemporaryDirectory() as folder:
        result = Path(shutil.copy(ours, folder))
        command = [str(program), "merge-file", str(base), str(result), str(theirs), "--json", "--path", about["path"], *options]
        env = {"HOME": folder, "PATH": str(Path(shutil.which("git") or "").parent)}
        report = json.loads(subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False).stdout)
        has_matched = compare(CONFLICT.sub(settle, result.read_bytes()), merged.read_bytes(), about["language"]) in MATCHED
    return set(report["strategies"] if report["outcome"] == "resolved" else []), has_matched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("program", type=Path, help="the git-pcc to measure")
    args = parser.parse_args()

    abouts = {path.parent.resolve(): json.loads(path.read_text()) for path in args.corpus.glob("*/*/case.json")}
    cases = [case for case, about in abouts.items() if about["kind"] == "conflict" and about["pure"]]
    results = [resolve(args.program.resolve(), case, []) for case in cases]
    safe = {name for names, _ in results for name in names}
    for case in cases:
        names, has_matched = resolve(args.program.resolve(), case, ["--likely"])
        results.append((names - safe, has_matched))
    usual = {name for names, _ in results for name in names}
    for case in cases:
        names, has_matched = resolve(args.program.resolve(), case, ["--min-confidence", "0"])
        if len(names - usual) == 1:
            results.append((names - usual, has_matched))
        if names - usual == {"take_ours"}:
            for name, settle in IN_PLACE_OF_OURS.items():
                results.append(({name}, resolve(args.program.resolve(), case, [], settle)[1]))
    used = Counter(name for names, _ in results for name in names)
    matched = Counter(name for names, has_matched in results if has_matched for name in names)
    print("# Written by benches/merges/confidence.py. For each strategy: files that matched, and files resolved.")
    for name in sorted(used):
        print(f"{name} = [{matched[name]}, {used[name]}]")


if __name__ == "__main__":
    main()
