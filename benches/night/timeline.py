"""Records what has happened and when, for the disturbances to react to and for the report."""

import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Span:
    """A stretch of time. The end moves on with each sign of life, since a kill leaves no notice."""

    kind: str
    start: float
    end: float
    is_open: bool = True

    @classmethod
    def beginning_now(cls, kind: str, seconds: float = 0) -> "Span":
        now = time.time()
        return cls(kind, now, now + seconds)

    def extend(self) -> None:
        self.end = time.time()

    def close(self) -> None:
        self.extend()
        self.is_open = False


class Timeline:
    def __init__(self, log: Path) -> None:
        self.log = log
        self.lock = threading.Lock()
        self.spans: list[Span] = []
        self.counts: Counter[str] = Counter()
        # These are faults of the harness's own threads, each of which fails the night.
        self.errors: list[str] = []

    def note(self, text: str) -> None:
        with self.lock, self.log.open("a", errors="replace") as log:
            log.write(f"{time.strftime('%H:%M:%S')} {text}\n")

    def count(self, what: str, amount: int = 1) -> None:
        with self.lock:
            self.counts[what] += amount

    def begin(self, kind: str, seconds: float = 0) -> Span:
        span = Span.beginning_now(kind, seconds)
        self.spans.append(span)
        return span

    def of_kind(self, *kinds: str) -> list[Span]:
        return [span for span in self.spans if span.kind in kinds]


def seconds_covered(spans: Iterable[Span]) -> float:
    """Returns for how long at least one of the spans lasted."""
    total = 0.0
    reached = 0.0
    for span in sorted(spans, key=lambda span: span.start):
        total += max(0.0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return total


def most_at_once(spans: list[Span]) -> int:
    return max(
        (sum(other.start <= span.start <= other.end for other in spans) for span in spans),
        default=0,
    )
