"""A chat completions server on loopback that adds two numbers, after a delay, and counts its requests."""

import asyncio
import contextlib
import json
import re
import threading
from collections import Counter

_QUESTION = re.compile(rb"(Add|Carefully add) (\d+) and (\d+)")
_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")


def answered_rightly(prompt: str, number: int) -> bool:
    """A script that gives the statistics something to work on: the arms differ on a tenth of the cases."""
    return number % 10 >= (3 if prompt == "Add" else 2)


class Server:
    """Runs in a thread of the measuring process, so that its CPU counts for no tool."""

    def __init__(self) -> None:
        self.reset(0)
        loop = asyncio.new_event_loop()
        listener = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def reset(self, delay_ms: int) -> None:
        self.requests: Counter[tuple[str, int] | None] = Counter()
        self.most_in_flight = self._in_flight = 0
        self._delay = delay_ms / 1000

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
                question = _QUESTION.search(await reader.readexactly(int(length[1]) if length else 0))
                if not question:
                    self.requests[None] += 1
                    return
                prompt, a, b = question[1].decode(), int(question[2]), int(question[3])
                self.requests[prompt, a] += 1
                self._in_flight += 1
                self.most_in_flight = max(self.most_in_flight, self._in_flight)
                await asyncio.sleep(self._delay)
                self._in_flight -= 1
                writer.write(_response(str(a + b) if answered_rightly(prompt, a) else "no idea"))


def _response(text: str) -> bytes:
    reply = {
        "id": "reply",
        "object": "chat.completion",
        "created": 0,
        "model": "gpt-4o-mini",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 12, "completion_tokens": 3, "total_tokens": 15},
    }
    body = json.dumps(reply).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )
