"""A loopback server that speaks the Anthropic, Google and OpenAI protocols, from a script."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100
STEPS = {  # a phrase of each instruction, and the reply that finds nothing
    "plan": ("Plan the work", {"summary": "THE-PLAN", "steps": [], "risks": []}),
    "write": ("Write these files", {"files": [{"path": "api.py", "content": "THE_CODERS_OWN = 1"}]}),
    "test": ("the suite leaves unchecked", {"tests": []}),
    "attack": ("challenges: ways", {"challenges": []}),
    "review": ("Check the patch against", {"findings": []}),
    "revise": ("Fix what the findings", {"files": []}),
}


@dataclass
class Reply:
    content: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: str | None = None
    cut_off: bool = False
    usage: bool | dict = True
    delay: float = 0
    dropped: bool = False
    refused: bool = False
    stop: str | None = None
    cost: float | None = None
    cached: int = 0
    second_call: object = None


@dataclass
class Request:
    step: str
    path: str
    headers: dict
    body: dict
    time: float

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def turns(self):
        return [turn for turn in _turns(self.body) if turn["role"] not in ("system", "developer")]


class ProviderServer(ThreadingHTTPServer):
    """`script` maps a step to its next replies; `always` to the reply once those are used up.

    Before that, `rules` may refuse the request.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.always, self.requests = {}, {}, []
        self.rules, self.answers_as = lambda path, body: iter(()), None
        self.sleep = time.sleep
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    @property
    def steps(self):
        return [request.step for request in self.requests]

    def next_reply(self, step):
        reply = self.script[step].pop(0) if self.script.get(step) else self.always.get(step, STEPS[step][1])
        return reply if isinstance(reply, Reply) else Reply(reply)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        last = json.dumps(_turns(body)[-1])
        step = next(name for name, (phrase, _) in STEPS.items() if phrase in last)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(step, self.path, headers, body, time.monotonic()))
        refusal = next(self.server.rules(self.path, body), None)
        reply = Reply(refusal, status=400) if refusal else self.server.next_reply(step)
        self.server.sleep(reply.delay)
        if reply.status != 200:
            kind = (
                {"type": "invalid_request_error", "status": "INVALID_ARGUMENT"} if reply.status == 400 else {}
            )
            answer = {
                "error": {"code": reply.status, "type": "error", "message": reply.content or "No."} | kind
            }
        elif self.path.startswith("/v1/messages"):
            answer = _anthropic(body, reply)
        elif self.path.startswith("/v1beta/models/"):
            answer = _google(body, reply, self.server.answers_as or self.path.split("/")[-1].split(":")[0])
        elif self.path == "/v1/responses":
            answer = _responses(body, reply)
        else:
            assert self.path == "/v1/chat/completions"
            answer = _openai(body | {"model": self.server.answers_as or body["model"]}, reply)
        data = (json.dumps(answer) if reply.body is None else reply.body).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data[: len(data) // 2] if reply.dropped else data)


def _turns(body):
    return body.get("contents") or body.get("input") or body["messages"]


def _text(reply):
    return reply.content if isinstance(reply.content, str) else json.dumps(reply.content)


def _calls_tool(body, reply):
    return "tools" in body and not isinstance(reply.content, str)


def _openai(body, reply):
    call = {"id": "c", "type": "function", "function": {"name": "answer", "arguments": _text(reply)}}
    second = call | {"id": "d", "function": {"name": "answer", "arguments": json.dumps(reply.second_call)}}
    calls = [call, second] if reply.second_call else [call]
    message = {"tool_calls": calls} if _calls_tool(body, reply) else {"content": _text(reply)}
    stop = "content_filter" if reply.refused else "length" if reply.cut_off else "stop"
    choice = {"index": 0, "finish_reason": reply.stop or stop}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 1100}
    usage["prompt_tokens_details"] = {"cached_tokens": reply.cached}
    return {
        "id": "r",
        "object": "chat.completion",
        "created": 1_750_000_000,
        "model": body["model"],
        "choices": [choice | {"message": {"role": "assistant", **message}}],
        "provider": "A host",
        "usage": usage | {"cost": reply.cost} if reply.usage is True else reply.usage or None,
    }


def _responses(body, reply):
    said = {"type": "output_text", "text": _text(reply), "annotations": []}
    content = [{"type": "refusal", "refusal": "No."} if reply.refused else said]
    item = {"type": "message", "role": "assistant", "content": content}
    if _calls_tool(body, reply) and not reply.refused:
        item = {"type": "function_call", "call_id": "c", "name": "answer", "arguments": _text(reply)}
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": "r",
        "object": "response",
        "created_at": 1_750_000_000,
        "model": body["model"],
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "output": [{"id": "i", "status": "completed", **item}],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": 1100,
            **details,
        },
    }


def _anthropic(body, reply):
    call = {"type": "tool_use", "id": "c", "name": "answer", "input": reply.content}
    return {
        "id": "r",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [call if _calls_tool(body, reply) else {"type": "text", "text": _text(reply)}],
        "stop_reason": reply.stop
        or ("refusal" if reply.refused else "max_tokens" if reply.cut_off else "end_turn"),
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _google(body, reply, model):
    call = {"functionCall": {"name": "answer", "args": reply.content}}
    content = {"role": "model", "parts": [call if _calls_tool(body, reply) else {"text": _text(reply)}]}
    stop = "SAFETY" if reply.refused else "MAX_TOKENS" if reply.cut_off else "STOP"
    return {
        "candidates": [
            {
                "content": content,
                "finishReason": stop,
            }
        ],
        "usageMetadata": {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS},
        "modelVersion": model,
    }
