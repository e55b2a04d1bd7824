"""Running a sweep's tasks on Dask distributed. Workers need no files: a plugin carries the jobs to each, once."""

import hashlib
import inspect
import logging
import queue
import socket
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import distributed

import monty_sim
from monty_kernels.jit.cache import source_hash
from monty_sim import threads
from monty_sim.config.loading import with_code
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.experiments.base import timing_compilation
from monty_sim.experiments.jobs import Learned, PretrainingJob
from monty_sim.functions.origins import is_own
from monty_sim.storage import atomic
from monty_sim.sweeps.tasks import Chunk, Job, Queue, perform
from monty_sim.sweeps.textures import Textures, pack

CONNECT_SECONDS = 10
TASK_SECONDS = 2.0  # What a task should take, for every 100 of the cluster's threads or fewer.
FIRST_EPISODES = 4  # In a task, until its setting has been timed.
MOST_BYTES = 50_000_000  # Of the files that one task should bring back.


def version() -> str:
    return f"{monty_sim.__version__} ({source_hash()[:6]}{source_hash(Path(monty_sim.__file__).parent)[:6]})"


def _refuse_version(worker: str, theirs: str, ours: str) -> None:
    if theirs != ours:
        raise InputError(
            f"the worker {worker} has monty-sim version {theirs}, and this machine {ours}; install the same"
        )


class JobPlugin(distributed.WorkerPlugin):
    """The scheduler hands a plugin to every worker, those that join later too.

    Large textures wait in the scheduler's metadata instead, from which a worker fetches one at a time.
    """

    def __init__(self, folder: Path) -> None:
        """It is named after the sweep's folder, so that resuming replaces one that a killed command left."""
        place = socket.gethostname().encode() + bytes(folder.resolve())
        self.name = f"monty-sim-{hashlib.sha256(place).hexdigest()[:16]}"

    def load(self, jobs: Mapping[int, Job | PretrainingJob], client: Any) -> None:
        """Objects and models that jobs share are in it once."""
        client.set_metadata([self.name], {})
        self.content: Any = pack(jobs, lambda name, texture: client.set_metadata([self.name, name], texture))
        client.register_plugin(self, name=self.name)

    def unload(self, client: Any) -> None:
        client.set_metadata([self.name], {})
        client.unregister_worker_plugin(self.name)

    def setup(self, worker: Any) -> None:
        self._lock, scratch = threading.Lock(), Path(worker.local_directory).parent
        self.textures = Textures(scratch, lambda name: distributed.get_client().get_metadata([self.name, name]))

    def teardown(self, worker: Any) -> None:
        self.content = None
        self.textures.remove()

    def jobs(self) -> Mapping[int, Any]:
        with self._lock:
            if isinstance(self.content, bytes):
                self.content = self.textures.unpack(self.content)
            return self.content


class ChunkResult(NamedTuple):
    entries: list[str]
    files: dict[str, bytes]
    seconds: float


def _plugin(name: str, clients_version: str) -> JobPlugin:
    worker = distributed.get_worker()
    _refuse_version(worker.address, version(), clients_version)
    return worker.plugins[name]


def _work(name: str, clients_version: str, task: Chunk) -> ChunkResult:
    plugin, entries = _plugin(name, clients_version), list[str]()
    job, start = plugin.jobs()[task.setting], time.perf_counter()
    textures, tidy = plugin.textures, lambda: None
    if (most := textures.most_at_once()) is not None:
        size = max(1, min(job.config.batch_size, most // (1 + job.config.distractors)))
        config = job.config.model_copy(update={"batch_size": size}).with_given({*job.config.given, "batch_size"})
        job, tidy = job._replace(config=config), textures.release
    with tempfile.TemporaryDirectory() as folder, threads.alone(), timing_compilation() as compiling:
        perform(job, task, Path(folder), lambda _, finished: entries.extend(finished), tidy)
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    return ChunkResult(entries, files, time.perf_counter() - start - sum(compiling))


def _learn(name: str, clients_version: str, index: int) -> Learned:
    plugin = _plugin(name, clients_version)
    job, textures = plugin.jobs()[index], plugin.textures
    with threads.alone():
        return job.learn(lambda *_: None if textures.most_at_once() is None else textures.release())


def _portable(config: Config) -> Config:
    """Users' functions travel as code. So do their classes, unless they come from an installed package."""
    config = with_code(config)
    for module in map(inspect.getmodule, config.users_classes):
        if module is not None and is_own(module.__name__):
            cloudpickle.register_pickle_by_value(module)
    return config


class Cluster:
    """`scheduler` is an address, or a Dask client or cluster. With no worker for `patience` seconds, it gives up."""

    def __init__(self, scheduler: Any, patience: float) -> None:
        self._is_own, self._patience = not isinstance(scheduler, distributed.Client), patience
        self._lengths: dict[int, int] = {}  # Episodes a task, by setting.
        self._threads = 0
        if isinstance(scheduler, str):
            for name in ("distributed.client", "distributed.batched"):
                logging.getLogger(name).setLevel(logging.CRITICAL)  # What goes wrong is raised.
        try:
            options = {"timeout": CONNECT_SECONDS, "set_as_default": False}
            self._client = distributed.Client(scheduler, **options) if self._is_own else scheduler
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None
        self._address = self._client.scheduler.address

    def close(self) -> None:
        if self._is_own:
            with suppress(OSError):
                self._client.close(timeout=1)

    def check_workers(self) -> None:
        def their_version() -> str:  # Being local, this travels as code, and so runs where monty-sim is missing.
            try:
                from monty_sim.sweeps.cluster import version as installed
            except ImportError:
                return "unknown or none"
            return installed()

        for worker, theirs in self._client.run(their_version, on_error="ignore").items():
            _refuse_version(worker, theirs, version())

    def pretrain(self, jobs: Sequence[PretrainingJob], folder: Path, take: Callable[[int, Learned], Any]) -> None:
        """Call `take(index, learned)` for each job as it finishes."""

        def collect(future: Any, index: int) -> None:
            take(index, self._result(future, "pretraining"))

        portable = (job._replace(stages=[*map(_portable, job.stages)]) for job in jobs)
        self._serve(dict(enumerate(portable)), folder, _learn, iter(range(len(jobs))), collect, lambda: None)

    def run(self, jobs: Mapping[int, Job], tasks: Queue, folder: Path, emit: Callable[[int, list[str]], Any]) -> None:
        """Call `emit(first, entries)` for each task as it finishes, and with no entries now and then."""

        def cut() -> Iterator[Chunk]:
            while tasks:
                yield tasks.take(lambda setting: self._lengths.get(setting, FIRST_EPISODES))

        def collect(future: Any, task: Chunk) -> None:
            emit(task.first, self._collect(future, task, folder))

        portable = {index: job._replace(config=_portable(job.config)) for index, job in jobs.items()}
        self._serve(portable, folder, _work, cut(), collect, lambda: emit(0, []))

    def _serve(
        self,
        jobs: Mapping[int, Job | PretrainingJob],
        folder: Path,
        work: Callable[[str, str, Any], Any],
        pieces: Iterator[Any],
        collect: Callable[[Any, Any], None],
        idle: Callable[[], Any],
    ) -> None:
        """Send the jobs, have the workers `work` on each piece, and `collect(future, piece)` as they finish."""
        plugin = JobPlugin(folder)
        finished, running = queue.SimpleQueue[Any](), dict[Any, Any]()
        try:
            plugin.load(jobs, self._client)
            counted = -1.0
            while True:
                if time.monotonic() > counted + 1:
                    self._count_threads()
                    counted = time.monotonic()
                for piece in islice(pieces, max(2 * self._threads - len(running), 0)):
                    future = self._client.submit(work, plugin.name, version(), piece, pure=False)
                    running[future] = piece
                    future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=0.2)
                except queue.Empty:
                    idle()
                else:
                    collect(future, running[future])
                    del running[future]
        except (ConnectionError, distributed.CancelledError, distributed.comm.CommClosedError) as error:
            raise InputError(f"lost the Dask scheduler at {self._address} ({type(error).__name__})") from None
        finally:
            if self._client.status == "running":
                with suppress(OSError, ValueError):
                    self._client.cancel(list(running))
                    plugin.unload(self._client)

    def _count_threads(self) -> None:
        start = time.monotonic()
        while True:
            if self._client.status != "running":
                raise ConnectionError
            self._threads = sum(self._client.nthreads().values())
            if self._threads:
                return
            if time.monotonic() > start + self._patience:
                raise InputError(f"the Dask scheduler at {self._address} has had no worker for {self._patience:g} s")
            warnings.warn(f"waiting up to {self._patience:g} s for a Dask worker", stacklevel=1)
            time.sleep(0.2)

    def _result(self, future: Any, what: str) -> Any:
        """A result that is lost with its worker is computed again, so the workers are counted while it is fetched."""
        fetched = futures.Future[Any]()

        def fetch() -> None:
            try:
                fetched.set_result(future.result())
            except BaseException as error:
                fetched.set_exception(error)

        threading.Thread(target=fetch, daemon=True).start()  # A timeout on `result` would cancel a slow transfer.
        while not futures.wait([fetched], timeout=1).done:
            self._count_threads()
        try:
            return fetched.result()
        except distributed.KilledWorker:
            raise InputError(f"workers keep dying on {what}; give them more memory") from None

    def _collect(self, future: Any, task: Chunk, folder: Path) -> list[str]:
        entries, files, seconds = self._result(future, f"episodes from {task.first} on")
        for name, content in files.items():
            with atomic(folder / name) as temporary:
                temporary.write_bytes(content)
        wanted = TASK_SECONDS * max(1, self._threads / 100) / max(seconds, 1e-3)
        factor = min(wanted, 8, MOST_BYTES / max(sum(map(len, files.values())), 1))
        self._lengths[task.setting] = max(1, int(len(entries) * factor))
        return entries
