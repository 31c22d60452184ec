"""The processes that the soak starts: Sluicegate, under a cap on memory, and Redis."""

import asyncio
import base64
import itertools
import json
import os
import resource
import signal
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Each server's address space. Input that was buffered without bound would end it.
MEMORY_CAP = 512 << 20
SECRET = "whsec_" + base64.b64encode(os.urandom(32)).decode()
# DBSIZE would count keys that have expired and wait to be swept. The marks that an outage's charges leave last an hour,
# which is longer than a usual soak, so one counts only if it would last longer than that.
COUNT_KEYS = """
local count = #redis.call('KEYS', '*')
for _, mark in ipairs(redis.call('KEYS', '*:written:*')) do
  local left = redis.call('PTTL', mark)
  if left >= 0 and left <= 3600000 then count = count - 1 end
end
return count
"""


@dataclass
class Site:
    """What to run, where its files go, and what ends it."""

    binary: str
    folder: Path
    cleanup: ExitStack


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Server:
    def __init__(self, site: Site, policy: Path, flags: str) -> None:
        self.site, self.gate, self.control = site, free_port(), free_port()
        self.log = site.folder / f"{self.gate}.log"
        self.flags = f"--config {policy} --listen {self.gate} --control {self.control} --workers 2 {flags}"

    async def start(self) -> "Server":
        with self.log.open("a") as output:
            self.process = subprocess.Popen(
                [self.site.binary, "serve", *self.flags.split()],
                env=os.environ | {"WEBHOOK_SECRET": SECRET},
                stdout=output,
                stderr=output,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP)),
            )
        self.site.cleanup.callback(self.process.kill)
        while self.process.poll() is None:
            try:
                socket.create_connection(("127.0.0.1", self.gate)).close()
                return self
            except ConnectionError:
                await asyncio.sleep(0.05)
        raise SystemExit(self.log.read_text())

    async def stop(self) -> list[str]:
        """Gives a fault unless it ends cleanly."""
        self.process.terminate()
        is_clean = await asyncio.to_thread(self.process.wait, 30) == 0 and "panicked" not in self.log.read_text()
        return [] if is_clean else [f"a server did not end cleanly: {self.flags}\n{self.log.read_text()[-2000:]}"]

    async def rows(self, command: str) -> list[Any]:
        """The JSON lines that one of the binary's commands prints."""
        words = [self.site.binary, *command.split(), "--json", "--control", f"http://127.0.0.1:{self.control}"]
        return [json.loads(line) for line in (await asyncio.to_thread(subprocess.check_output, words)).splitlines()]

    def mib(self, field: str = "VmRSS") -> float:
        """Resident memory, or with `VmHWM` its peak."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def descriptors(self) -> float:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


class Redis:
    def __init__(self, site: Site) -> None:
        self.site, self.port, self.keys = site, free_port(), 0
        self.start()

    def start(self) -> None:
        """Its keys survive a kill, so that a leak of them would show, and so that the bill can be checked."""
        command = f"redis-server --bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync no --save"
        self.process = subprocess.Popen([*command.split(), ""], cwd=self.site.folder, stdout=subprocess.DEVNULL)
        self.site.cleanup.callback(self.process.kill)

    def run(self, *command: str) -> str:
        return subprocess.check_output(["redis-cli", "-p", str(self.port), *command], text=True, timeout=10)

    def count_keys(self) -> int:
        return int(self.run("EVAL", COUNT_KEYS, "0"))

    async def suffer(self) -> None:
        """One fault every 12 s. It is left healthy."""
        for fault in itertools.cycle(["freeze", "kill", "full", "flush"]):
            await asyncio.sleep(9)
            self.keys = self.count_keys()
            if fault == "freeze":
                self.process.send_signal(signal.SIGSTOP)
            elif fault == "kill":
                self.process.kill()
                self.process.wait()
            elif fault == "full":
                self.run("CONFIG", "SET", "maxmemory", "1")
            else:
                self.run("SCRIPT", "FLUSH")
                self.run("CLIENT", "KILL", "TYPE", "normal")
            try:
                await asyncio.sleep(3)
            finally:
                if fault == "kill":
                    self.start()
                else:
                    self.process.send_signal(signal.SIGCONT)
                    self.run("CONFIG", "SET", "maxmemory", "0")
