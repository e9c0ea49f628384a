"""The loaded networks. They hold no state, so any number of sources can share one set."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np

from ..scene.errors import LivemeshError
from ..scene.rotations import rotvec_to_matrix
from . import catalog
from .backends.choice import fastest_backend, open_backend, open_fastest
from .backends.interface import Backend
from .backends.requirements import gpu_lacks, refuse
from .engine import Engine
from .official.files import ENGINES, engine_lacks
from .open.engine import OpenEngine
from .store import ModelStore
from .vision.detector import Detector
from .vision.expression import ExpressionRegressor
from .vision.face_landmarker import FaceLandmarker
from .vision.hand_landmarker import HandLandmarker
from .vision.landmarker import Landmarker

MAX_PARALLEL_CALLS = 8
QUALITIES = "fast", "balanced", "full", "best"


class Models:
    def __init__(
        self,
        folder: Path | None = None,
        *,
        engine: str = "auto",
        backend: str = "auto",
        refine: bool = False,
        quality: str = "balanced",
    ) -> None:
        """`folder` is the model store's; see `ModelStore.at`. The others are the flags of the same names."""
        if quality not in QUALITIES:
            raise LivemeshError(f"there is no quality {quality!r}; choose from {', '.join(QUALITIES)}")
        self._pid = os.getpid()
        self.store = ModelStore.at(folder)
        self.quality = quality
        engine = _choose_engine(self.store, engine, backend, refine)
        # numba takes a while to start, and tracking can begin without it.
        threading.Thread(target=rotvec_to_matrix, args=[np.zeros(3)], name="livemesh-warm-up").start()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.parallel_calls = min(cores, MAX_PARALLEL_CALLS)
        compiled = self.store.folder / "compiled"
        if backend == "auto":
            self.backend = open_fastest(compiled, self.parallel_calls, for_torch_networks=engine != "open")
        else:
            self.backend = open_backend(backend, compiled, self.parallel_calls)
        with ThreadPoolExecutor(2, "livemesh-load") as pool:
            landmarker = pool.submit(Landmarker, self.backend, self.store, thorough=quality == "best")
            detector = pool.submit(Detector, self.backend, self.store)
            self.engine = _engine(engine, self.backend, self.store, refine)
        self.landmarker = landmarker.result()
        self.detector = detector.result()

    def check_process(self) -> None:
        """The back ends' threads do not survive a fork, so a call in the child would wait for them for ever."""
        if os.getpid() != self._pid:
            raise LivemeshError(
                "these Models were loaded before a fork, and cannot run after it; make Models in each process"
            )

    @property
    def identity(self) -> object:
        """Changes whenever the image networks would see a picture differently."""
        imported = sorted(path for kind in ("own", "official") for path in self.store.folder.glob(f"{kind}/*"))
        return self.engine.name, self.quality, [(path.name, path.stat().st_mtime_ns) for path in imported]

    @cached_property
    def hand_landmarker(self) -> HandLandmarker:
        return HandLandmarker(self.backend, self.store)

    @cached_property
    def face_landmarker(self) -> FaceLandmarker:
        return FaceLandmarker(self.backend, self.store)

    @cached_property
    def expression(self) -> ExpressionRegressor:
        return ExpressionRegressor.load(catalog.EXPRESSION.path)


def _engine(name: str, backend: Backend, store: ModelStore, refine: bool) -> Engine:
    if name == "open":
        return OpenEngine(backend, store)
    from .official.engine import CameraHmrEngine

    return CameraHmrEngine.load(name, backend, store, refine)


def resolve(store: ModelStore, engine: str = "auto", backend: str = "auto", refine: bool = False) -> tuple[str, str]:
    """The engine that `Models` would load, and the back end that it would try first."""
    engine = _choose_engine(store, engine, backend, refine)
    return engine, fastest_backend(for_torch_networks=engine != "open") if backend == "auto" else backend


def _choose_engine(store: ModelStore, engine: str, backend: str, refine: bool) -> str:
    """What is asked for by name and cannot run is an error."""
    if engine == "auto":
        ready = [name for name in ENGINES if not engine_lacks(store, name)]
        if refine:
            engine = "camerahmr"
        elif backend == "torch":
            engine = (*ready, "camerahmr")[0]
        else:
            engine = ready[0] if ready and backend != "openvino" and not gpu_lacks() else "open"
    if engine != "open" and engine not in ENGINES:
        raise LivemeshError(f"there is no engine {engine!r}; choose from auto, open, {', '.join(ENGINES)}")
    if refine and engine != "camerahmr":
        raise LivemeshError("--refine fits SMPL to DenseKP's points, so it goes only with --engine camerahmr")
    if engine in ENGINES:
        refuse(f"the {engine} engine{' with --refine' if refine else ''}", engine_lacks(store, engine, refine))
    elif backend == "torch":
        raise LivemeshError("the open engine has no networks for --backend torch; choose tensorrt or openvino")
    return engine
