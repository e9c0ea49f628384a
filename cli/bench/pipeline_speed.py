"""The whole pipeline's frames a second, for `livemesh gpu-check`: real tracking, and CameraHMR on seeded weights."""

import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np

from ...engines import catalog
from ...engines.backends.interface import Network
from ...engines.models import Models
from ...engines.official.engine import CameraHmrEngine
from ...engines.store import ModelStore
from ...scene.body import open_body
from ...stream import Settings, capture
from .stand_in import smpl_sized

_FRAMES, _WINDOW = (75, 105), np.s_[392:992, 884:1484]
"""Where the demo's clip shows one person."""


def pipeline_speeds(
    options: Namespace, backend: str, camerahmr: Network, humanfov: Network, scratch: Path
) -> Iterator[tuple[str, str]]:
    store = ModelStore.at(options.models)
    if not all(map(store.holds, (catalog.DETECTOR, catalog.LANDMARKER, catalog.DEMO_CLIP))):
        yield "skipped", "needs the files that `livemesh models fetch` fetches"
        return
    models = Models(options.models, engine="open", backend="tensorrt" if backend == "tensorrt" else "openvino")
    yield "ok", f"the open networks are loaded on {models.backend.name}"
    models.engine = CameraHmrEngine(
        "seeded", models.backend, models.store, smpl_sized(open_body()), camerahmr, humanfov
    )
    for rows, columns in ((1, 1), (2, 4)):
        clip = _tiled_clip(store.path(catalog.DEMO_CLIP), rows, columns, 6 * options.runs, scratch / "tiled.mp4")
        for _ in ("warming up", "timing"):
            start_s = time.perf_counter()
            motion = capture(clip, Settings(causal=True, max_people=rows * columns), models)
            seconds = time.perf_counter() - start_s
        people = f"{len(motion.rows) / len(motion):.1f} of {rows * columns} people a frame"
        yield "ok", f"{len(motion) / seconds:.1f} frames a second, decoding included, following {people}"


def _tiled_clip(source: Path, rows: int, columns: int, count: int, path: Path) -> Path:
    """Played forwards and backwards, so that it has no cut."""
    with av.open(source) as clip:
        pictures = [frame.to_ndarray(format="rgb24")[_WINDOW] for frame in islice(clip.decode(video=0), *_FRAMES)]
    with av.open(path, "w") as tiled:
        stream = tiled.add_stream("h264", 30)
        stream.height = rows * pictures[0].shape[0]
        stream.width = columns * pictures[0].shape[1]
        for picture in islice(cycle(pictures + pictures[::-1]), count):
            tiles = np.tile(picture, (rows, columns, 1)).astype(np.uint8)
            tiled.mux(stream.encode(av.VideoFrame.from_ndarray(tiles, format="rgb24")))
        tiled.mux(stream.encode())
    return path
