"""A real Dask scheduler and workers on loopback."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.commands import environment


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        while not (folder / "scheduler.json").exists() or not (folder / "scheduler.json").read_text().endswith("}"):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads((folder / "scheduler.json").read_text())["address"]

    def _start(self, kind, *arguments, **variables):
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *local, *arguments]
        self.processes.append(
            subprocess.Popen(command, cwd=self.folder, env=environment(**variables), stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]

    def add_workers(self, count, **variables):
        import distributed

        with distributed.Client(self.address) as client:
            before = len(client.nthreads())
            workers = [
                self._start("worker", self.address, "--nthreads", "1", "--no-nanny", **variables) for _ in range(count)
            ]
            client.wait_for_workers(before + count, timeout=120)
        return workers


@contextmanager
def cluster_in(folder):
    folder.mkdir()
    cluster = Cluster(folder)
    try:
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
