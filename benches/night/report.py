"""Puts a night's figures into words."""

from .timeline import Span, Timeline, most_at_once, seconds_covered
from .verify import Task


def figures(tasks: list[Task], timeline: Timeline, night: Span, cpu_seconds: float) -> list[str]:
    """git-pcc's share is the time in which no agent, check, usage limit or outage was under way.

    An agent counts from its first request to its last answer. So the share includes the start of
    Claude Code, the project's set-up in each sandbox, and any wait beyond the end of an outage.
    """
    spans = [span for span in timeline.spans if span.start >= night.start]
    agents = [span for span in spans if span.kind == "agent"]
    checks = [span for span in spans if span.kind == "check"]
    seconds = night.end - night.start
    own_seconds = seconds - seconds_covered(spans)
    unlanded = [task for task in tasks if task["state"] != "landed"]
    return [
        f"tasks landed: {len(tasks) - len(unlanded)} of {len(tasks)}",
        *(f"  {task['name']} is {task['state']}: {task['reason']}" for task in unlanded),
        f"tasks with `after`: {sum(bool(task['after']) for task in tasks)}",
        f"tasks with `touches`: {sum(bool(task['touches']) for task in tasks)}",
        f"agent runs: {sum(task['runs'] for task in tasks)}",
        f"most agents at once: {most_at_once(agents)}",
        f"checks: {len(checks)}",
        f"time: {seconds:.0f} s",
        f"time with an agent at work: {seconds_covered(agents):.0f} s",
        f"time with a check running: {seconds_covered(checks):.0f} s",
        f"git-pcc's share of the time: {own_seconds:.0f} s, or {own_seconds / seconds:.0%}",
        f"CPU time of the scheduler, without the programs that it starts: {cpu_seconds:.0f} s",
        *(f"{what}: {count}" for what, count in sorted(timeline.counts.items())),
    ]
