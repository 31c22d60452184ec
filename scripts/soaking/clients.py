"""The soak's clients, good and bad."""

import asyncio
import itertools
import json
import socket
import struct
import time
from asyncio import StreamReader, StreamWriter
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress

from .app import body_of

NAMES = (f"user-{number}" for number in itertools.count())
# Far above the store's timeout of 100 ms, since the clients share the machine with the servers.
LONGEST_WAIT = 2.0


class Tally:
    def __init__(self) -> None:
        self.statuses: dict[str, Counter[int]] = defaultdict(Counter)
        self.longest: dict[str, float] = defaultdict(float)
        self.faults: set[str] = set()

    def add(self, client: str, status: int, expected: set[int], since: float) -> None:
        self.statuses[client][status] += 1
        self.longest[client] = max(self.longest[client], time.monotonic() - since)
        if status not in expected:
            self.faults.add(f"{client} got a {status}")

    def report(self) -> list[str]:
        print("\n| Client | Replies | Longest wait |\n|---|---|--:|")
        for client, statuses in sorted(self.statuses.items()):
            counts = ", ".join(f"{count:,} of {status}" for status, count in sorted(statuses.items()))
            print(f"| {client} | {counts} | {self.longest[client] * 1000:.0f} ms |")
        slow = [f"{client} waited too long" for client, wait in self.longest.items() if wait > LONGEST_WAIT]
        return sorted(self.faults) + slow


@asynccontextmanager
async def connection(port: int) -> AsyncIterator[tuple[StreamReader, StreamWriter]]:
    """It ends with a reset, as when a client vanishes."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


def head(line: str, user: str, more: str = "") -> bytes:
    return f"{line} HTTP/1.1\r\nhost: localhost\r\nx-user: {user}\r\n{more}\r\n".encode()


async def status_of(reader: StreamReader) -> int:
    async with asyncio.timeout(10):
        reply = await reader.readuntil(b"\r\n\r\n")
    await body_of(reply, reader)
    return int(reply[9:12])


async def steady(port: int, tally: Tally, client: str, path: str, users: Iterable[str], expected: set[int]) -> int:
    """Gives how many of its requests were admitted."""
    admitted = 0
    async with connection(port) as (reader, writer):
        for user in users:
            since = time.monotonic()
            writer.write(head(f"GET {path}", user))
            tally.add(client, status := await status_of(reader), expected, since)
            admitted += status == 200
            await asyncio.sleep(max(0, since + 0.02 - time.monotonic()))
    return admitted


async def paying(port: int, tally: Tally, seconds: int) -> int:
    """Twenty customers in turn. They stop between requests, so that every admitted one is counted."""
    end = time.monotonic() + seconds
    customers = (f"customer-{number % 20}" for number in itertools.count())
    in_time = itertools.takewhile(lambda _: time.monotonic() < end, customers)
    return await steady(port, tally, "Paying by the token", "/billed", in_time, {200, 429})


async def vanishing(port: int) -> None:
    """Leaves in the middle of its headers, of its upload, of the response, or of a wait for its turn."""
    for turn in itertools.count():
        async with connection(port) as (_, writer):
            upload = head("POST /slow", next(NAMES), "content-length: 1000\r\n") + b"part"
            reads = [head(f"GET {path}", next(NAMES)) for path in ["/slow", "/paced"]]
            writer.write([upload[:30], upload, *reads][turn % 4])
            await asyncio.sleep(turn % 7 / 50)


async def stalling(port: int, sent: bytes) -> None:
    """Says no more, so only the server's timeouts can end the connection."""
    while True:
        async with connection(port) as (reader, writer):
            writer.write(sent)
            with suppress(ConnectionError):
                async with asyncio.timeout(20):
                    await reader.read()


async def past_bounds(gate: int, control: int, tally: Tally) -> None:
    def check(body: bytes, length: int = 0) -> bytes:
        headers = f"content-type: application/json\r\ncontent-length: {length or len(body)}\r\n"
        return head("POST /v1/check", "", headers) + body

    def of_json(**fields: object) -> bytes:
        return check(json.dumps(fields).encode())

    cases = [
        ("1 MiB of headers", gate, head("GET /", "u" * (1 << 20)), 431),
        ("A path of 5 KiB", gate, head("GET /" + "a" * 5120, "u"), 414),
        ("An attribute of 5 KiB", control, of_json(attributes={"user": "u" * 5120}), 400),
        ("A body of 1 GiB", control, check(b" " * (1 << 20), length=1 << 30), 413),
        ("65 attributes", control, of_json(attributes={f"a{n}": "" for n in range(65)}), 400),
        ("A cost of 10^12 + 1", control, of_json(cost=10**12 + 1), 400),
        ("JSON 60,000 deep", control, check(b'{"attributes":' + b"[" * 60_000), 400),
    ]
    for client, port, sent, expected in itertools.cycle(cases):
        async with connection(port) as (reader, writer):
            since = time.monotonic()
            writer.write(sent)
            tally.add(client, await status_of(reader), {expected}, since)
        await asyncio.sleep(0.2)


def crowd(gate: int, control: int, tally: Tally) -> list[Coroutine[None, None, object]]:
    stalls = [b"", b"GET / HT", head("GET /", "idle"), head("GET /slow", "stalled")]
    guessers = (f"guess-{number // 10}" for number in itertools.count())
    return [
        *(steady(gate, tally, "A new user each time", "/", NAMES, {200}) for _ in range(16)),
        *(steady(gate, tally, "One user, flooding", "/", itertools.repeat("flood"), {200, 429}) for _ in range(2)),
        *(steady(gate, tally, "Waiting in turn", "/paced", NAMES, {200, 429}) for _ in range(8)),
        steady(gate, tally, "Guessing passwords", "/login", guessers, {200, 429}),
        *(vanishing(gate) for _ in range(4)),
        *(stalling(gate, sent) for sent in stalls * 5),
        past_bounds(gate, control, tally),
    ]
