"""Importing what `livemesh train` wrote. A file is kept only if it runs and answers in the right shape."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...engines import catalog
from ...engines.backends.interface import Graph
from ...engines.backends.openvino_backend import OpenVinoBackend
from ...engines.official import files
from ...engines.official.framing import CROP_PX, DENSE_POINTS, SEEN_WIDTH_PX
from ...engines.open import head, lifter
from ...engines.open.shape import shape_input
from ...engines.open.view import View
from ...engines.store import ModelStore
from ...engines.vision import silhouette
from ...engines.vision.humanfov import SIZE_PX
from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.files import atomic_path
from ..body.bake import BETAS

PURPOSES = {
    **{file.path.name: file.purpose for file in (catalog.LIFTER, catalog.HEAD, catalog.BUILD, catalog.HUMANFOV)},
    **{file.own_path(ModelStore(Path())).name: file.purpose for file in (files.CAMERAHMR, files.DENSEKP)},
}
MAX_BYTES = 10**9


def own_files(paths: Sequence[Path]) -> list[Path]:
    """The ONNX files among `paths`, and those of ours in its folders."""
    named = [path for path in paths if path.suffix == ".onnx"]
    return named + [path / name for path in paths for name in PURPOSES if (path / name).is_file()]


def import_own(store: ModelStore, paths: Sequence[Path], overwrite: bool) -> Iterator[str]:
    for path in paths:
        _check(path)
    for path in paths:
        kept = store.folder / "own" / path.name
        if kept.exists() and not overwrite:
            yield f"{path}: left out as the store has one (--overwrite replaces an earlier import)"
            continue
        kept.parent.mkdir(parents=True, exist_ok=True)
        if kept == files.DENSEKP.own_path(store):
            from ..body.rig import open_rig

            with atomic_path(files.DENSE_VERTICES.own_path(store)) as partial:
                np.save(partial, open_rig().dense_vertices)
        with atomic_path(kept) as partial:
            shutil.copyfile(path, partial)
        yield f"{path}: {PURPOSES[path.name]}, imported; delete {kept} to undo that"


def _check(path: Path) -> None:
    if path.name not in PURPOSES:
        raise LivemeshError(f"{path} is none of the networks that livemesh runs: {', '.join(PURPOSES)}")
    if path.stat().st_size > MAX_BYTES:
        raise LivemeshError(f"{path} is larger than {MAX_BYTES // 10**9} GB, which nothing from `livemesh train` is")
    inputs, shapes = _trial(path.stem)
    refusal = f"{path} is damaged, or not the {path.stem} that this version of `livemesh train` writes"
    with TemporaryDirectory() as scratch:
        alone = Path(shutil.copy(path, scratch))  # As in the store, without any files that it may name.
        try:
            graph = Graph(alone, tuple(shapes), (0, 1) if inputs[0].ndim == 4 else None)
            outputs = OpenVinoBackend(Path(scratch), 1).load(graph)(*inputs)
        except RuntimeError as error:
            raise LivemeshError(refusal) from error
    if [output.shape for output in outputs] != [(2, *shape) for shape in shapes.values()]:
        raise LivemeshError(refusal)
    if not all(np.isfinite(output).all() for output in outputs):
        raise LivemeshError(f"{path} gives values that are not numbers")


def _trial(name: str) -> tuple[list[Array], dict[str, tuple[int, ...]]]:
    """Two rows of input, and the shape of a row of each output."""
    rng = np.random.default_rng(0)
    view = View.of_nobody(2)
    crops = rng.integers(256, size=(2, CROP_PX, SEEN_WIDTH_PX, 3), dtype=np.uint8)
    body_shapes = {"rotations": (24, 3, 3), "betas": (BETAS,), "weak_camera": (3,)}
    trials: dict[str, tuple[list[Array], dict[str, tuple[int, ...]]]] = {
        "lifter": ([np.zeros((2, lifter.INPUTS), np.float32)], {"output": (lifter.OUTPUTS,)}),
        "head": ([view.features], {"output": (head.OUTPUTS,)}),
        "build": ([shape_input(view, np.full((2, *silhouette.SHAPE), 0.03))], {"output": (BETAS,)}),
        "humanfov": ([rng.integers(256, size=(2, SIZE_PX, SIZE_PX, 3), dtype=np.uint8)], {"output": (3,)}),
        "camerahmr": ([crops, np.full((2, 3), 0.3, np.float32)], dict(body_shapes)),
        "densekp": ([crops], {"points": (DENSE_POINTS, 3)}),
    }
    return trials[name]
