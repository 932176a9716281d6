"""The least that one chat call takes: a request on a kept-alive socket, and its JSON reply."""

import asyncio
import json
import os
from urllib.parse import urlsplit

URL = urlsplit(os.environ["OPENAI_BASE_URL"])
idle = []


async def trial(config, case, repetition, seed):
    reader, writer = idle.pop() if idle else await asyncio.open_connection(URL.hostname, URL.port)
    message = {"role": "user", "content": f"{config['prompt']} {case['question']}"}
    body = json.dumps({"model": "gpt-4o-mini", "messages": [message]}).encode()
    head = f"POST {URL.path}/chat/completions HTTP/1.1\r\nHost: {URL.netloc}\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body)
    headers = await reader.readuntil(b"\r\n\r\n")
    reply = json.loads(await reader.readexactly(int(headers.rpartition(b"Content-Length:")[2])))
    idle.append((reader, writer))
    return {
        "success": reply["choices"][0]["message"]["content"] == case["answer"],
        "input_tokens": reply["usage"]["prompt_tokens"],
        "output_tokens": reply["usage"]["completion_tokens"],
    }
