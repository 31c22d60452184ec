"""What each bound costs a server at a large size, and at ten times that."""

import asyncio
import gzip
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from .app import TRUE_COST, USAGE, App, reply_head
from .clients import connection, head, status_of
from .servers import Server, Site, free_port

POLICY = """
store.max_memory = "16MiB"
http.max_body = "4MiB"
events = {{ webhook_url = "http://127.0.0.1:{closed}/hook", secret_env = "WEBHOOK_SECRET" }}
attributes.user = {{ header = "x-user", trust = "client" }}
attributes.model = {{ json = "model", trust = "client" }}
prices = [{{ when.path = "/billed", cost.tokens = 3, actual.tokens = "usage.tokens" }}]
limits.tokens = {{ per = [], rate = "9999/month", algorithm = "fixed-window", unit = "tokens", when.path = "/billed", metered = true }}
limits.models = {{ per = "model", rate = "999/h", when.path = "/body" }}
limits.quota = {{ per = "user", rate = "9/month", algorithm = "fixed-window", when.path = "/metered", metered = true }}
limits.login = {{ per = "user", rate = "1/h", when.path = "/login", ban = "1h" }}
limits.paced = {{ per = "user", rate = "1/3s", when.path = "/paced", max_wait = "4s" }}
"""

Work = Callable[[Server, App, int], Awaitable[None]]


@dataclass
class Case:
    """`name` takes the size. Memory may grow as the size does, unless `most_mib` says how high it can go."""

    name: str
    size: int
    work: Work
    most_mib: int | None = None
    flags: str = ""


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"expected {wanted}, and got {found}")


def post(path: str, body: bytes) -> bytes:
    return head(f"POST {path}", "u", f"content-type: application/json\r\ncontent-length: {len(body)}\r\n") + body


async def ask(port: int, requests: Iterable[bytes]) -> Counter[int]:
    """Sends them on one connection, a hundred at a time, and counts their statuses."""
    statuses, rest = Counter[int](), iter(requests)
    async with connection(port) as (reader, writer):
        while batch := list(islice(rest, 100)):
            writer.writelines(batch)
            statuses.update([await status_of(reader) for _ in batch])
    return statuses


def reply(make: Callable[[int], bytes], headers: str = "content-type: application/json") -> Work:
    """The true cost comes at the end of a reply of so many MiB."""

    async def work(server: Server, app: App, mib: int) -> None:
        body = make(mib << 20)
        app.reply = reply_head(len(body), headers) + body
        expect(await ask(server.gate, [head("GET /billed", "u")]), {200: 1})
        await asyncio.sleep(0.2)
        expect([row["used"] for row in await server.rows("report --limit tokens")], [TRUE_COST])

    return work


def long_string(size: int) -> bytes:
    return b'{"text":"' + b"a" * size + b'",' + USAGE[1:]


def deep_lists(size: int) -> bytes:
    return b'{"text":' + b"[" * (size // 2) + b"]" * (size // 2) + b"," + USAGE[1:]


def many_events(size: int) -> bytes:
    return b'data: {"delta":"a word or two"}\n\n' * (size // 33) + b"data: " + USAGE + b"\n\n"


async def bodies(server: Server, _: App, kib: int) -> None:
    request = post("/body", b'{"list":[' + b"0," * (kib << 9) + b'0],"model":"m"}')
    expect(await asyncio.gather(*(ask(server.gate, [request]) for _ in range(16))), [{200: 1}] * 16)


def visits(path: str, admitted: int, refused: int) -> Work:
    """Each of so many new clients makes these requests."""

    async def work(server: Server, _: App, count: int) -> None:
        requests = (head(f"GET {path}", f"u{n}") for n in range(count) for _ in range(admitted + refused))
        statuses = await ask(server.gate, requests)
        expect(statuses[200] + statuses[429], count * (admitted + refused))
        # A store that is full may evict a counter between a client's two requests.
        expect(round(statuses[429] / count, 2), refused)

    return work


async def waiters(server: Server, _: App, count: int) -> None:
    twice = (ask(server.gate, [head("GET /paced", f"u{n}")] * 2) for n in range(count))
    expect(await asyncio.gather(*twice), [{200: 2}] * count)


async def grants(server: Server, _: App, count: int) -> None:
    """One client's credit may have 64 expiry times."""

    def grant(number: int, year: int) -> bytes:
        fields = {"limit": "quota", "amount": 1, "id": f"invoice-{number}", "expires": f"{2100 + year}-01-01"}
        return post("/v1/admin/grant", json.dumps({"attributes": {"user": "u"}, **fields}).encode())

    expect(await ask(server.control, (grant(n, n % 64) for n in range(count))), {200: count})
    expect(await ask(server.control, [grant(count, 64)]), {400: 1})


GZIP = "content-type: application/json\r\ncontent-encoding: gzip"
METERED, BANNED = visits("/metered", 1, 0), visits("/login", 1, 1)
PROXY, FILE, NO_REDIS = "--upstream {app}", "--store file:{folder}/{port}.db", "--store redis://127.0.0.1:{port}"
CASES = [
    Case("A reply with a string of {} MiB", 20, reply(long_string), most_mib=48, flags=PROXY),
    Case("The same in gzip, {} MiB", 20, reply(lambda size: gzip.compress(long_string(size)), GZIP), most_mib=48, flags=PROXY),
    Case("A reply of nested lists, {} MiB", 20, reply(deep_lists), most_mib=48, flags=PROXY),
    Case("An event stream of {} MiB", 20, reply(many_events, "content-type: text/event-stream"), most_mib=48, flags=PROXY),
    Case("16 request bodies of {} KiB", 400, bodies, flags=PROXY),
    Case("{} metered clients", 20_000, METERED, most_mib=96),
    Case("The same in a file, {}", 20_000, METERED, most_mib=96, flags=FILE),
    Case("The same with Redis away, {}", 20_000, METERED, most_mib=96, flags=NO_REDIS),
    Case("{} bans, with the webhook down", 10_000, BANNED, most_mib=96),
    Case("The same in a file, {}", 10_000, BANNED, most_mib=96, flags=FILE),
    Case("The same with Redis away, {}", 10_000, BANNED, most_mib=96, flags=NO_REDIS),
    Case("{} requests that wait", 200, waiters, flags=PROXY),
    Case("{} grants to one client", 2_000, grants),
]


async def measure(site: Site, case: Case, size: int) -> tuple[float, float]:
    """The peak MiB and the CPU seconds of a new server."""
    app, policy = await App().start(), site.folder / "policy.toml"
    policy.write_text(POLICY.format(closed=free_port()))
    server = await Server(site, policy, case.flags.format(app=app.url, folder=site.folder, port=free_port())).start()
    try:
        await case.work(server, app, size)
        return server.mib("VmHWM"), server.cpu_seconds()
    finally:
        server.process.kill()
        app.server.close()


async def run(site: Site) -> list[str]:
    print("\n| Input | Peak MiB | At ten times the size | CPU seconds | At ten times |\n|---|--:|--:|--:|--:|")
    faults = []
    for case in CASES:
        name = case.name.format(f"{case.size:,}")
        try:
            (mib, cpu), (more_mib, more_cpu) = [await measure(site, case, case.size * times) for times in (1, 10)]
        except (AssertionError, OSError, EOFError) as fault:
            faults.append(f"{name}: {fault!r}")
            continue
        print(f"| {name} | {mib:.0f} | {more_mib:.0f} | {cpu:.2f} | {more_cpu:.2f} |", flush=True)
        if more_mib > (case.most_mib or 10 * mib):
            faults.append(f"{name}: it took too much memory")
        # The system counts CPU time in hundredths of a second, and a machine's speed drifts.
        if more_cpu > 20 * max(cpu, 0.05):
            faults.append(f"{name}: its time grew faster than its size")
    return faults
