"""The app behind the gate, which also receives the webhook."""

import asyncio
import json
from asyncio import IncompleteReadError, StreamReader, StreamWriter
from contextlib import suppress

TRUE_COST = 7
USAGE = json.dumps({"usage": {"tokens": TRUE_COST}}).encode()


def reply_head(length: int, more: str = "content-type: application/json") -> bytes:
    return f"HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n{more}\r\n\r\n".encode()


async def body_of(head: bytes, reader: StreamReader) -> bytes:
    return await reader.readexactly(int(head.partition(b"content-length: ")[2].split(b"\r")[0] or 0))


class App:
    """Answers at once with a true cost, but for `/slow`, whose body it never finishes."""

    def __init__(self) -> None:
        self.reply = reply_head(len(USAGE)) + USAGE
        self.event_ids: set[str] = set()

    async def start(self) -> "App":
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{self.server.sockets[0].getsockname()[1]}"
        return self

    async def serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError, IncompleteReadError, asyncio.CancelledError):
            while b" /slow " not in (head := await reader.readuntil(b"\r\n\r\n")):
                body = await body_of(head, reader)
                if head.startswith(b"POST /hook "):
                    self.event_ids.add(json.loads(body)["id"])
                for start in range(0, len(self.reply), 1 << 20):
                    writer.write(self.reply[start : start + (1 << 20)])
                    await writer.drain()
            writer.write(reply_head(1000) + b"part")
            await reader.read()
        writer.close()
