"""A server on each store, under everything at once."""

import asyncio
import itertools
import signal
from collections.abc import Callable
from pathlib import Path

from . import clients
from .app import TRUE_COST, App
from .servers import Redis, Server, Site

SAMPLE_SECONDS = 2
MAX_MEMORY_MIB = 8
TIMEOUTS = "--header-timeout 2s --idle-timeout 3s --upstream-timeout 3s --drain-timeout 5s"

POLICY = """
store.max_memory = "{max_memory_mib}MiB"
events = {{ webhook_url = "{app}/hook", secret_env = "WEBHOOK_SECRET" }}
attributes.user = {{ header = "x-user", trust = "client" }}
prices = [{{ when.path = "/billed", cost.tokens = 3, actual.tokens = "usage.tokens" }}]
limits.log = {{ per = "user", rate = "{amount}/5s" }}
limits.bucket = {{ per = "user", rate = "10/s", burst = 30, algorithm = "token-bucket" }}
limits.login = {{ per = "user", rate = "3/5s", when.path = "/login", refund_on = ["5xx"], ban = "5s", lease = "5s" }}
limits.slots = {{ per = "user", concurrency = 2, when.path = "/slow", lease = "5s" }}
limits.paced = {{ per = [], rate = "20/s", burst = 2, algorithm = "token-bucket", when.path = "/paced", max_wait = "1s" }}

[limits.quota]
per = "user"
when.path = "/billed"
unit = "tokens"
algorithm = "fixed-window"
rate = "1000/month"
overage = "unlimited"
notify_at = ["50%", "100%"]
lease = "20s"
"""


def policy_text(app: App, amount: int | str = 20) -> str:
    return POLICY.format(app=app.url, amount=amount, max_memory_mib=MAX_MEMORY_MIB)


async def reload(policy: Path, app: App, servers: list[Server]) -> None:
    """Every fourth policy is broken, and every other one is announced."""
    for turn in itertools.count():
        await asyncio.sleep(2)
        policy.with_suffix(".new").write_text(policy_text(app, amount="?" if turn % 4 == 3 else 20 + turn % 7))
        policy.with_suffix(".new").replace(policy)
        for server in servers * (turn % 2):
            server.process.send_signal(signal.SIGHUP)


async def sample(gauges: dict[str, Callable[[], float]], seconds: int) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in gauges}
    for _ in range(seconds // SAMPLE_SECONDS):
        await asyncio.sleep(SAMPLE_SECONDS)
        for name, gauge in gauges.items():
            samples[name].append(gauge())
    return samples


def judge_levels(samples: dict[str, list[float]]) -> list[str]:
    """A level that grew steadily would double from the second quarter to the last."""
    print("| Highest in each quarter | 1 | 2 | 3 | 4 |\n|---|--:|--:|--:|--:|")
    faults = []
    for name, values in samples.items():
        peaks = [max(values[len(values) * n // 4 : len(values) * (n + 1) // 4]) for n in range(4)]
        print(f"| {name} | {' | '.join(f'{peak:.0f}' for peak in peaks)} |")
        if peaks[3] > 1.25 * max(peaks[:2]):
            faults.append(f"{name} kept growing")
    return faults


def judge_file(path: Path) -> list[str]:
    """It is meant to grow until its event log is full, which takes longer than a usual soak."""
    mib = path.stat().st_size / 2**20
    print(f"\nThe file takes {mib:.1f} MiB.")
    return ["the file outgrew max_memory"] if mib > MAX_MEMORY_MIB else []


async def judge_records(name: str, server: Server, app: App, admitted: int, in_doubt: int) -> list[str]:
    """The bill may lack `in_doubt` requests, and must have no more than were admitted."""
    billed = sum(row["used"] for row in await server.rows("report --limit quota"))
    events = await server.rows("events")
    for _ in range(30):
        if undelivered := {event["id"] for event in events} - app.event_ids:
            await asyncio.sleep(1)
    print(f"| {name} | {admitted * TRUE_COST:,} | {billed:,} | {len(events):,} | {len(undelivered)} |")
    checks = {
        "the bill is wrong": 0 <= admitted * TRUE_COST - billed <= in_doubt * TRUE_COST,
        "an event was not delivered": not undelivered,
        "a type of event was not logged": {"ban", "threshold"} <= {event["type"] for event in events},
    }
    return [f"on {name}, {fault}" for fault, passed in checks.items() if not passed]


async def run(site: Site, seconds: int) -> list[str]:
    app, redis, policy = await App().start(), Redis(site), site.folder / "policy.toml"
    policy.write_text(policy_text(app))
    stores = {"memory": "memory", "a file": f"file:{site.folder}/db", "Redis": f"redis://127.0.0.1:{redis.port}"}
    servers = {
        name: await Server(site, policy, f"--store {url} --upstream {app.url} {TIMEOUTS}").start()
        for name, url in stores.items()
    }
    gauges: dict[str, Callable[[], float]] = {"Keys in Redis": lambda: redis.keys}
    for name, server in servers.items():
        gauges |= {f"MiB, on {name}": server.mib, f"Descriptors, on {name}": server.descriptors}

    tally = clients.Tally()
    work = [redis.suffer(), reload(policy, app, list(servers.values()))]
    work += [client for server in servers.values() for client in clients.crowd(server.gate, server.control, tally)]
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job) for job in work]
        bills = [group.create_task(clients.paying(server.gate, tally, seconds)) for server in servers.values()]
        samples = await sample(gauges, seconds)
        for task in tasks:
            task.cancel()
    faults = judge_levels(samples) + tally.report() + judge_file(site.folder / "db")

    # The file's records are read after a restart, and Redis's once the last outage's usage has been added.
    policy.write_text(policy_text(app))
    faults += await servers["a file"].stop()
    await servers["a file"].start()
    await asyncio.sleep(5)
    print("\n| Store | Tokens admitted | Billed | Events | Not delivered |\n|---|--:|--:|--:|--:|")
    for (name, server), bill in zip(servers.items(), bills, strict=True):
        # Redis loses its connections every 24 s, and the paying client has one request open at a time.
        faults += await judge_records(name, server, app, bill.result(), seconds // 24 + 1 if name == "Redis" else 0)
        faults += await server.stop()
    return faults
