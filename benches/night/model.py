"""A scripted Messages API for the real Claude Code, with a usage limit and an outage on demand."""

import json
import queue
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from .agent import Script, ToolCall, make_change
from .server import Response
from .timeline import Span, Timeline
from .upstream import TASK_NAME, Change, History

SECONDS_PER_TURN = 1.0
# git-pcc's prompts for a repair and for a failed check have these words.
REPAIR_WORDS = "This branch could not land"
FAILED_CHECK_WORDS = "but it fails the check"

Block = dict[str, Any]


@dataclass
class Run:
    script: Script
    span: Span
    last_call_ids: set[str] = field(default_factory=set)


class Model:
    def __init__(self, history: History, timeline: Timeline) -> None:
        self.history = history
        self.timeline = timeline
        self.runs: dict[int, Run] = {}
        self.limit_ends_at = 0
        self.outage_ends_at = 0.0
        # The user learns from this which changes are being made, to get in their way.
        self.started: queue.LifoQueue[Change] = queue.LifoQueue()

    def answer(self, body: bytes) -> Response:
        request = json.loads(body)
        messages = [blocks_of(each) for each in request["messages"] if each["role"] == "user"]
        if not request.get("tools"):
            return event_stream(request["model"], [{"type": "text", "text": "A title"}])
        if time.time() < self.limit_ends_at:
            self.timeline.count("requests that met the usage limit")
            return usage_limit(self.limit_ends_at)
        if time.time() < self.outage_ends_at:
            self.timeline.count("requests that met the outage")
            return api_error(503)
        return event_stream(request["model"], self.next_turn(messages))

    def next_turn(self, messages: list[list[Block]]) -> list[Block]:
        # Claude Code's own reminders start with a tag.
        prompts = [
            (index, block["text"])
            for index, message in enumerate(messages)
            for block in message
            if block["type"] == "text" and not block["text"].lstrip().startswith("<")
        ]
        change = self.history.changes[int(TASK_NAME.findall(prompts[0][1])[0])]
        results = [block for block in messages[-1] if block["type"] == "tool_result"]
        prompt_index, prompt = prompts[-1]
        try:
            if prompt_index == len(messages) - 1:
                run = self.start_run(change, prompt)
                calls = next(run.script)
            else:
                run = self.runs[change.number]
                if {result["tool_use_id"] for result in results} != run.last_call_ids:
                    raise ValueError(f"{change.name} has sent the results of other calls")
                calls = run.script.send("\n".join(str(result["content"]) for result in results))
            blocks = [tool_use(call) for call in calls]
            run.last_call_ids = {block["id"] for block in blocks}
            time.sleep(SECONDS_PER_TURN)
            run.span.extend()
            return blocks
        except StopIteration as end:
            self.runs[change.number].span.close()
            self.timeline.note(f"{change.name} says: {end.value}")
            return [{"type": "text", "text": end.value}]

    def start_run(self, change: Change, prompt: str) -> Run:
        is_repair = REPAIR_WORDS in prompt
        self.timeline.note(f"{change.name} is told: {prompt[:200]!r}")
        if is_repair:
            self.timeline.count("repairs")
        elif FAILED_CHECK_WORDS in prompt:
            self.timeline.count("runs for a failed check")
        if change.number not in self.runs:
            self.started.put(change)
        script = make_change(self.history, change, is_repair, self.timeline)
        self.runs[change.number] = Run(script, self.timeline.begin("agent"))
        return self.runs[change.number]


def blocks_of(message: Block) -> list[Block]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def tool_use(call: ToolCall) -> Block:
    identifier = f"toolu_{uuid.uuid4().hex}"
    return {"type": "tool_use", "id": identifier, "name": call.name, "input": call.input}


def api_error(status: int) -> Response:
    error = {"type": "error", "error": {"type": "api_error", "message": f"scripted {status}"}}
    return Response(status, json.dumps(error), {"content-type": "application/json"})


def usage_limit(ends_at: int) -> Response:
    response = api_error(429)
    response.headers |= {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": str(ends_at),
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    }
    return response


def event_stream(model: str, blocks: list[Block]) -> Response:
    usage = {"input_tokens": 1000, "output_tokens": 200}
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": usage,
    }
    events: list[Block] = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    stop_reason = "end_turn" if blocks[-1]["type"] == "text" else "tool_use"
    events += [
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Response(200, text, {"content-type": "text/event-stream"})
