"""`livemesh process` on many files: a subfolder for each, here or on a Ray cluster."""

import os
import re
import sys
import threading
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...engines.backends.requirements import gpu_lacks
from ...engines.models import Models, resolve
from ...engines.store import ModelStore
from ...exports.results.folder import is_finished
from ...exports.results.job import JobOptions, is_collection, run_job
from ...scene.errors import LivemeshError, describe
from ...stream.sources.pictures import PICTURE_SUFFIXES, numbered_series
from ..options import ModelChoice, models_from
from ..signals import stopping_gently
from ..tables import print_table

SUFFIXES = re.compile(
    rf"\.(3gp|avi|flv|gif|h?26[45]|hevc|m2ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mts|mxf|ogv|ts|webm|wmv)|{PICTURE_SUFFIXES}",
    re.I,
)
"""Of the files that are taken from a folder."""
MIN_TAKE_PICTURES = 3

Row = tuple[str, str]
"""A state, and what there is to say."""


def process_many(options: Namespace, job: JobOptions) -> int:
    folders = _result_folders(options.inputs, options.out, job)
    job = job if job.earlier == "overwrite" else replace(job, earlier="complete")
    job = replace(job, models_folder=options.models)
    choice = ModelChoice.of(options)
    done = [path for path, out in folders.items() if job.earlier == "complete" and is_finished(out)]
    rows = {path: _attempt(path, folders[path], job, choice.load) for path in done}  # These need no networks.
    if waiting := {path: out for path, out in folders.items() if path not in rows}:
        if options.ray:
            finished = _on_cluster(waiting, job, choice, options.ray)
        else:
            finished = _here(waiting, job, models_from(options))
        rows |= dict(iter(tqdm(finished, "Processing", len(waiting), leave=False, unit=" files", disable=None)))
    print_table(("file", "state", ""), *((path.name, *rows[path]) for path in folders))
    states = Counter(state for state, _ in rows.values())
    print(f"\n{', '.join(f'{count} {state}' for state, count in states.items())}. Results: {options.out}")
    return 130 if states["stopped"] else 1 if states["failed"] else 0


def _result_folders(inputs: list[Path], out: Path, job: JobOptions) -> dict[Path, Path]:
    """Each is named after its file, without the suffix unless that is all that tells two apart."""
    paths: list[Path] = []
    for given in inputs:
        inside = sorted(given.iterdir()) if is_collection(given, job) else []
        media = [path for path in inside if SUFFIXES.fullmatch(path.suffix) and not path.name.startswith(".")]
        if is_collection(given, job) and not media:
            raise LivemeshError(f"{given} holds no videos or pictures")
        if media and max(map(len, numbered_series(given)), default=0) >= MIN_TAKE_PICTURES:
            hint = "which are taken as separate photographs; if they are one take's frames, add --fps"
            print(f"livemesh: {given} holds numbered pictures, {hint}", file=sys.stderr)
        paths += media or [given]
    names, stems = (Counter(getattr(path, part).casefold() for path in paths) for part in ("name", "stem"))
    if (twice := names.most_common(1)[0])[1] > 1:
        raise LivemeshError(f"two inputs are named {twice[0]}, and would share a folder; give each its own --out")
    by_stem = {path: stems[path.stem.casefold()] == 1 and path.stem.casefold() not in names for path in paths}
    return {path: out / (path.stem if by_stem[path] else path.name) for path in paths}


def _attempt(
    path: Path, out: Path, job: JobOptions, load_models: Callable[[], Models], stop: threading.Event | None = None
) -> Row:
    """Whatever goes wrong with one file, the others go on."""
    if stop and stop.is_set():
        return "stopped", "not started"
    try:
        outcome = run_job(path, out, job, load_models, stop=stop)
    except Exception as error:
        return "failed", describe(error)
    found = f"{outcome.found}, in {outcome.seconds:.1f} s" if outcome.frames else ""
    return outcome.state, "; ".join(filter(None, (found, outcome.note, *outcome.notices)))


def _here(folders: Mapping[Path, Path], job: JobOptions, models: Models) -> Iterator[tuple[Path, Row]]:
    """Several files at once, so that one's slow start and end overlap another's middle."""
    stop = threading.Event()
    with stopping_gently(stop.set), ThreadPoolExecutor(models.parallel_calls // 2 + 1, "livemesh-file") as pool:
        pending = {pool.submit(_attempt, path, out, job, lambda: models, stop): path for path, out in folders.items()}
        for future in as_completed(pending):
            yield pending[future], future.result()


def _on_cluster(
    folders: Mapping[Path, Path], job: JobOptions, choice: ModelChoice, address: str
) -> Iterator[tuple[Path, Row]]:
    """Every node needs livemesh, and the same paths. A file whose worker dies is resumed by another."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray

        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except ImportError as error:
        raise LivemeshError('--ray needs an extra; in the checkout, run: pip install ".[cluster]"') from error
    except (ConnectionError, ValueError) as error:
        raise LivemeshError(f"cannot reach the Ray cluster at {address}: {describe(error)}") from error
    try:
        cores = min(2, *(node["Resources"].get("CPU", 2) or 2 for node in ray.nodes()))
        choice = choice._replace(folder=choice.folder and choice.folder.resolve())
        task = ray.remote(num_cpus=cores, num_gpus=_gpus_per_file(ray, choice), max_retries=3)(_on_worker)
        intrinsics = job.settings.intrinsics and Path(job.settings.intrinsics).resolve()
        job = replace(job, settings=replace(job.settings, intrinsics=intrinsics), models_folder=choice.folder)
        pending = {task.remote(path.absolute(), out.absolute(), job, choice): path for path, out in folders.items()}
        while pending:
            (ready,), _ = ray.wait(list(pending))
            try:
                row = ray.get(ready)
            except ray.exceptions.RayError as error:
                row = "failed", describe(error)
            yield pending.pop(ready), row
    finally:
        ray.shutdown()


def _gpus_per_file(ray: Any, choice: ModelChoice) -> int:
    """Tasks that ask for no GPU all use their node's first. Only a node that has one can tell whether it is used."""
    if choice.backend == "openvino" or not ray.cluster_resources().get("GPU"):
        return 0
    try:
        return int(ray.get(ray.remote(num_cpus=0, num_gpus=1)(_would_use_gpu).remote(choice)))
    except ray.exceptions.RayError as error:
        raise LivemeshError(f"a node with a GPU cannot run this: {describe(getattr(error, 'cause', error))}") from error


def _would_use_gpu(choice: ModelChoice) -> bool:
    _, backend = resolve(ModelStore.at(choice.folder), choice.engine, choice.backend, choice.refine)
    return backend != "openvino" and not gpu_lacks()


def _on_worker(path: Path, out: Path, job: JobOptions, choice: ModelChoice) -> Row:
    return _attempt(path, out, job, lambda: _worker_models(choice))


@cache
def _worker_models(choice: ModelChoice) -> Models:
    return choice.load()
