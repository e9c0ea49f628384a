"""`livemesh process` on many files: a subfolder for each, here or on a Ray cluster."""

import json
import os
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from pathlib import Path

from tqdm import tqdm

from ...engines.models import Models
from ...exports.results.job import UNFINISHED, Job
from ...scene.errors import LivemeshError, describe
from ..options import models_from
from ..signals import stopping_gently
from ..tables import print_table

SUFFIXES = re.compile(
    r"\.(3gp|avi|flv|gif|m2ts|m4v|mkv|mov|mp4|mpe?g|mts|mxf|ogv|ts|webm|wmv|avif|bmp|hei[cf]|jpe?g|png|tiff?|webp)",
    re.I,
)
"""Of the files that are taken from a folder."""

Row = tuple[str, str]
"""A state, and what there is to say."""


def process_many(options: Namespace) -> int:
    folders = _result_folders(options.inputs, options.out)
    options.resume = not options.overwrite
    rows: dict[Path, Row] = {
        path: ("skipped", "done before") for path in folders if _is_done(path, folders[path], options)
    }
    if waiting := {path: out for path, out in folders.items() if path not in rows}:
        finished = (_on_cluster if options.ray else _here)(waiting, options)
        rows |= dict(iter(tqdm(finished, "Processing", len(waiting), leave=False, unit=" files", disable=None)))
    print_table(("file", "state", ""), *((path.name, *rows[path]) for path in folders))
    states = Counter(state for state, _ in rows.values())
    print(f"\n{', '.join(f'{count} {state}' for state, count in states.items())}. Results: {options.out}")
    return 130 if states["stopped"] else 1 if states["failed"] else 0


def _result_folders(inputs: list[Path], out: Path) -> dict[Path, Path]:
    """Each is named after its file, without the suffix unless that is all that tells two apart."""
    paths: list[Path] = []
    for given in inputs:
        inside = sorted(given.iterdir()) if given.is_dir() else []
        media = [path for path in inside if SUFFIXES.fullmatch(path.suffix) and not path.name.startswith(".")]
        if given.is_dir() and not media:
            raise LivemeshError(f"{given} holds no videos or pictures")
        paths += media or [given]
    names, stems = (Counter(getattr(path, part).casefold() for path in paths) for part in ("name", "stem"))
    if (twice := names.most_common(1)[0])[1] > 1:
        raise LivemeshError(f"two inputs are named {twice[0]}, and would share a folder; give each its own --out")
    by_stem = {path: stems[path.stem.casefold()] == 1 and path.stem.casefold() not in names for path in paths}
    return {path: out / (path.stem if by_stem[path] else path.name) for path in paths}


def _is_done(path: Path, out: Path, options: Namespace) -> bool:
    try:
        summary = json.loads((out / "summary.json").read_bytes())
        return not options.overwrite and not (out / UNFINISHED).exists() and summary["source"] == path.name
    except (OSError, ValueError, KeyError):
        return False


def _attempt(path: Path, out: Path, options: Namespace, models: Models, started: Callable[[Job], object]) -> Row:
    """Whatever goes wrong with one file, the others go on."""
    try:
        started(job := Job(path, out, options))
        outcome = job.run(models, show_progress=False)
    except KeyboardInterrupt:
        return "stopped", "while drawing"
    except Exception as error:
        return "failed", describe(error)
    found = f"{outcome.frames} frames, {outcome.people} people, {outcome.seconds:.1f} s"
    return "stopped" if outcome.interrupted else "done", "; ".join(filter(None, (found, outcome.stopped_early)))


def _here(folders: Mapping[Path, Path], options: Namespace) -> Iterator[tuple[Path, Row]]:
    """Several files at once, so that one's slow start and end overlap another's middle."""
    models = models_from(options)
    running = dict[Path, Job]()
    stopping = list[bool]()

    def stop() -> None:
        stopping.append(True)
        for job in list(running.values()):
            job.stop()

    def attempt(path: Path) -> tuple[Path, Row]:
        try:
            if stopping:
                return path, ("stopped", "not started")
            return path, _attempt(path, folders[path], options, models, lambda job: running.update({path: job}))
        finally:
            running.pop(path, None)

    with stopping_gently(stop), ThreadPoolExecutor(models.parallel_calls // 2 + 1, "livemesh-file") as pool:
        for future in as_completed([pool.submit(attempt, path) for path in folders]):
            yield future.result()


def _on_cluster(folders: Mapping[Path, Path], options: Namespace) -> Iterator[tuple[Path, Row]]:
    """Every node needs livemesh, and the same paths. A file whose worker dies is resumed by another."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray

        ray.init(options.ray, log_to_driver=False, logging_level="ERROR")
    except ImportError as error:
        raise LivemeshError('--ray needs an extra; in the checkout, run: pip install ".[cluster]"') from error
    except (ConnectionError, ValueError) as error:
        raise LivemeshError(f"cannot reach the Ray cluster at {options.ray}: {describe(error)}") from error
    try:
        cores = min(2, *(node["Resources"].get("CPU", 2) or 2 for node in ray.nodes()))
        task = ray.remote(num_cpus=cores, max_retries=3)(_on_worker)
        absolute = Namespace(**{k: v.resolve() if isinstance(v, Path) else v for k, v in vars(options).items()})
        pending = {task.remote(path.absolute(), out.absolute(), absolute): path for path, out in folders.items()}
        while pending:
            (ready,), _ = ray.wait(list(pending))
            try:
                row = ray.get(ready)
            except ray.exceptions.RayError as error:
                row = "failed", describe(error)
            yield pending.pop(ready), row
    finally:
        ray.shutdown()


def _on_worker(path: Path, out: Path, options: Namespace) -> Row:
    try:
        models = _worker_models(options.models, options.engine, options.backend, options.refine, options.quality)
    except (LivemeshError, OSError) as error:
        return "failed", describe(error)
    return _attempt(path, out, options, models, lambda _: None)


@cache
def _worker_models(folder: Path | None, engine: str, backend: str, refine: bool, quality: str) -> Models:
    return Models(folder, engine=engine, backend=backend, refine=refine, quality=quality)
