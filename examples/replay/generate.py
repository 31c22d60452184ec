#!/usr/bin/env python3
"""Writes access.log.gz beside this file: a made-up day of an API's traffic, in the combined format."""

import gzip
import random
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

HOUR = 3600
START = datetime(2026, 3, 2, tzinfo=timezone.utc)
PATHS = ["/api/projects", "/api/projects/{}", "/api/tasks/{}", "/api/search?q={}", "/api/me"]

# The second, the address, the request, the status and the user agent.
Hit = tuple[float, str, str, int, str]


def people(rng: random.Random) -> Iterator[Hit]:
    """They log in during the day, now and then with a typo, and load a few pages."""
    for number in range(500):
        address = f"{('192.0.2', '198.51.100')[number % 2]}.{number // 2 + 1}"
        at = rng.triangular(0, 23 * HOUR, 14 * HOUR)
        for status in [401] * rng.choices([0, 1, 2], [85, 12, 3])[0] + [200]:
            at += rng.uniform(3, 10)
            yield at, address, "POST /login", status, "Mozilla/5.0"
        haste = rng.lognormvariate(-3, 0.7)
        for _ in range(rng.randint(1, 9)):
            at += rng.expovariate(haste)
            for _ in range(rng.randint(1, 7)):
                request = "GET " + rng.choice(PATHS).format(rng.randrange(100))
                yield at + rng.random(), address, request, 200, "Mozilla/5.0"


def programs(rng: random.Random) -> Iterator[Hit]:
    """A customer's sync every six hours, a scraper, and a password guesser."""
    for hour in range(1, 24, 6):
        for page in range(85):
            yield hour * HOUR + page * 0.5, "203.0.113.10", f"GET /api/tasks?page={page}", 200, "sync/2.1"
    for task in range(1200):
        yield 15.2 * HOUR + task * 0.25, "203.0.113.66", f"GET /api/tasks/{task}", 200, "python-requests/2.32"
    for guess in range(240):
        yield 3 * HOUR + guess * 12 + rng.random(), "203.0.113.99", "POST /login", 401, "curl/8.5.0"


def main() -> None:
    rng = random.Random(1)
    lines: list[str] = []
    for at, address, request, status, agent in sorted([*people(rng), *programs(rng)]):
        time = (START + timedelta(seconds=at)).strftime("%d/%b/%Y:%H:%M:%S %z")
        lines.append(f'{address} - - [{time}] "{request} HTTP/1.1" {status} 512 "-" "{agent}"\n')
    Path(__file__).with_name("access.log.gz").write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    main()
