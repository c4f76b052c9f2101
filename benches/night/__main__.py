"""Parses the command line, and takes one night from the plan to the report."""

import argparse
import json
import os
import sys
from pathlib import Path

from . import __doc__ as description
from . import report, verify
from .flaky_check import FlakyCheck
from .host_check import HostCheck
from .machine import HarnessError, Machine, to_text
from .model import Model
from .planner import Planner
from .scheduler import Scheduler
from .server import serve
from .timeline import Span, Timeline
from .upstream import History
from .user import User


def existing_path(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def variable(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m night",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--repository", required=True, type=existing_path, help="a git repository; it is only read")
    add("--last", default="HEAD", help="the last commit to replay (default: HEAD)")
    add("--count", default=50, type=int, help="how many changes to replay (default: 50)")
    add(
        "--fold",
        action="append",
        default=[],
        metavar="COMMIT",
        help="join a commit that fails the check to the next one",
    )
    add("--check", required=True, help="the shell line that runs the project's tests")
    add("--git-pcc", required=True, type=existing_path, help="the git-pcc to try")
    add("--claude", required=True, type=existing_path, help="the Claude Code to run")
    add("--scratch", required=True, type=Path, help="a new folder, which is kept, with the logs")
    add("--task-file", type=existing_path, help="TODO.md of an earlier night, to save planning")
    add("--timeout", default=60, type=float, help="the minutes that `work` may take (default: 60)")
    add(
        "--init-argument",
        action="append",
        default=[],
        help="one more argument of `git pcc init`, as in --init-argument=--env=NAME=VALUE",
    )
    add(
        "--host-env",
        action="append",
        default=[],
        type=variable,
        metavar="NAME=VALUE",
        help="a variable that the check needs when it runs outside a sandbox",
    )
    arguments = parser.parse_args()
    if os.getuid() == 0:
        parser.error("run this as a user who is not root")
    if arguments.count < 1:
        parser.error("--count must be at least 1")
    if arguments.scratch.exists():
        parser.error(f"{arguments.scratch} exists; give --scratch a new folder")
    return arguments


def check_out(machine: Machine, arguments: argparse.Namespace) -> History:
    """Makes a main checkout that is at the commit before the changes, and reads those."""
    repository = arguments.repository

    def resolve(name: str) -> str:
        return machine.git("rev-parse", "--verify", f"{name}^{{commit}}", folder=repository).strip()

    commit = resolve(arguments.last)
    machine.git("init", "--initial-branch=main", str(machine.checkout), folder=machine.home)
    machine.git("fetch", "--no-tags", str(repository), commit)
    history = History(machine, commit, arguments.count, set(map(resolve, arguments.fold)))
    machine.git("reset", "--hard", history.start)
    return history


def initialize(machine: Machine, check: FlakyCheck, more_arguments: list[str]) -> None:
    machine.git("pcc", "config", "set", "sandbox.provider", "native")
    machine.git("pcc", "config", "set", "sandbox.allowHost", f"localhost:{check.port}")
    result = machine.run(["git", "pcc", "init", "--yes", "--check", check.command, *more_arguments])
    output = result.stdout + result.stderr
    (machine.logs / "init.log").write_bytes(output)
    if result.returncode != 0:
        raise HarnessError(f"`git pcc init` failed:\n{to_text(output)}")


def run_night(arguments: argparse.Namespace) -> list[str]:
    """Prints the figures, and returns the faults."""
    machine = Machine(arguments.scratch.resolve(), arguments.git_pcc, arguments.claude)
    timeline = Timeline(machine.logs / "timeline.log")
    history = check_out(machine, arguments)
    host_check = HostCheck(machine, arguments.check, dict(arguments.host_env))

    print("Planning the tasks.", file=sys.stderr)
    task_file = machine.root / "TODO.md"
    if arguments.task_file:
        task_file.write_bytes(arguments.task_file.read_bytes())
    else:
        task_file.write_text(Planner(history, host_check).task_file())

    model = Model(history, timeline)
    machine.environment |= {
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{serve({'/v1/messages': model.answer}, timeline)}",
        # Only a subscription has a usage limit.
        "CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-made-up-token",
        # Claude Code would otherwise sit out a short outage, and git-pcc would never see it.
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    print("Running `git pcc init`.", file=sys.stderr)
    initialize(machine, FlakyCheck(arguments.check, timeline), arguments.init_argument)

    print(f"Running `git pcc work`; the logs are in {machine.logs}.", file=sys.stderr)
    user = User(model, host_check)
    scheduler = Scheduler(machine, model, timeline)
    user.start()
    night = Span.beginning_now("night")
    status = scheduler.work(["--task-file", str(task_file), "--land"], arguments.timeout * 60)
    night.close()
    user.stop()

    # Any further git-pcc command might tidy up, so the files are looked at first.
    names = {number: change.name for number, change in history.changes.items()}
    unlanded = {names[number] for number in names.keys() - history.landed_in("main")}
    print("Verifying.", file=sys.stderr)
    faults = list(verify.nothing_is_left(machine, unlanded))
    tasks = json.loads(machine.git("pcc", "task", "list", "--json"))["tasks"]
    faults += verify.no_ref_is_left(machine, tasks, timeline)
    faults += verify.outcomes(history, host_check, tasks, status)
    faults += verify.main_has_the_changes(history, timeline)
    faults += verify.users_work_survives(history, user)
    faults += verify.main_was_green(machine, host_check)
    faults += verify.night_was_rough(timeline)
    timeline.count("commits that main pointed to", len(machine.commits_of_main()))
    print("\n".join(report.figures(tasks, timeline, night, scheduler.cpu_seconds)))
    return faults


def main() -> int:
    try:
        faults = run_night(parse_arguments())
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for fault in faults:
        print(f"FAULT: {fault}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
