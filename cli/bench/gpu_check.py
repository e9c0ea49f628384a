"""`livemesh gpu-check`: every GPU check and benchmark, on seeded weights. It needs only torch and numpy."""

import statistics
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...engines.backends.interface import Backend, Graph, Network
from ...engines.backends.requirements import backend_lacks, gpu_lacks, missing_packages, refuse
from ...engines.backends.verify import TOLERANCE, error, probe
from ...engines.official.framing import box_tokens, person_crops, translations
from ...scene.arrays import Array
from ...scene.errors import LivemeshError
from ...scene.region import Crops

if TYPE_CHECKING:
    from ...engines.backends.device import Device

TARGET_MS = {1: 5.0, 8: 15.0}
"""Crop to mesh on an H100, by the number of people."""
TARGET_SPEED_UP = 5.0
MAX_VERTEX_MM = 2.0
_BODY_PATH = Path(__file__).parents[2] / "scene/data/open_body.npz"
"""The open body stands in for SMPL. It has twice the vertices, and no pose correctives."""
_FRAME_SHAPE = (720, 1280, 3)
_FOCAL_PX = 1000.0
_PIPELINE_PACKAGES = ("numba", "cv2", "av", "openvino", "PIL", "pillow_heif", "platformdirs", "yaml")


def gpu_check(options: Namespace) -> int:
    """Fails if a result is wrong. A missed speed is only reported, since the targets are for one kind of GPU."""
    refuse("gpu-check", gpu_lacks() if options.device == "cuda" else missing_packages("gpu", "torch"))
    import torch

    from ...engines.backends.device import Device

    device = Device(options.device)
    print(f"{device.description}, torch {torch.__version__}, {options.blocks} blocks, medians of {options.runs} runs")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for verdict, text in _Checks(device, options, Path(scratch)).all():
            print(f"{verdict:8}{text}", flush=True)
            failed |= verdict == "FAILED"
    return int(failed)


Lines = Iterator[tuple[str, str]]


class _Checks:
    def __init__(self, device: "Device", options: Namespace, scratch: Path) -> None:
        self._device = device
        self._options = options
        self._scratch = scratch
        self._networks: dict[tuple[str, str], Network] = {}

    def all(self) -> Lines:
        from ...engines.backends.torch_backend import TorchBackend
        from ...engines.official.seeded import seeded_graph

        backends: list[Backend] = [TorchBackend(self._device)]
        if lacks := backend_lacks("tensorrt"):
            yield "skipped", f"tensorrt: needs {', '.join(lack.what for lack in lacks)}"
        elif self._device.is_gpu:
            import tensorrt

            from ...engines.backends.tensorrt_backend import TensorRtBackend

            backends.append(TensorRtBackend(tensorrt, self._device, self._scratch))
        if no_numba := missing_packages("", "numba"):
            yield "skipped", "skinning in the timings: needs numba, so they end at pose and shape"
        for name in ("camerahmr",) if self._options.quick else ("camerahmr", "camerahmr_smplx", "densekp", "humanfov"):
            graph = seeded_graph(name, self._options.blocks, self._scratch)
            eager, shapes = self._eager(graph)
            for backend in backends:
                yield from _guarded(self._agreement(backend, graph, eager, probe(graph, shapes, count=5)))
                if name == "camerahmr" and (backend.name, name) in self._networks:
                    yield from _guarded(self._crop_to_mesh(backend.name, eager, skinned=not no_numba))
        if not self._options.quick:
            for backend in backends:
                yield from _guarded(self._pipeline(backend))

    def _eager(self, graph: Graph) -> tuple[Network, list[tuple[int, ...]]]:
        from ...engines.backends.torch_backend import run_eagerly

        assert graph.define
        with self._device.turn():
            module = graph.define(graph.path).to(self._device.torch)
        return lambda *inputs: run_eagerly(self._device, graph, module, inputs), list(module.input_shapes.values())

    def _agreement(self, backend: Backend, graph: Graph, eager: Network, inputs: Sequence[Array]) -> Lines:
        network = self._networks[backend.name, graph.path.stem] = backend.load(graph)
        off = np.max([error(*pair) for pair in zip(network(*inputs), eager(*inputs), strict=True)])
        yield _verdict(off <= TOLERANCE), f"{graph.path.stem} on {backend.name}: {off:.1e} from eager float32"

    def _crop_to_mesh(self, backend: str, eager: Network, skinned: bool) -> Lines:
        network = self._networks[backend, "camerahmr"]
        rng = np.random.default_rng(0)
        frame = probe(Graph(Path(), (), (0, 1)), [_FRAME_SHAPE], count=1)[0][0]
        skin = _product_skinning() if skinned else lambda *_: None
        for people, target_ms in TARGET_MS.items():
            boxes = rng.uniform((100, 200, 300), (1180, 520, 600), (people, 3))
            tokens = box_tokens((boxes[:, :2] - (640, 360)) / _FOCAL_PX, boxes[:, 2], _FOCAL_PX)
            meshes = partial(_meshes, crops=person_crops(frame, boxes), tokens=tokens)
            off_mm = 1e3 * np.linalg.norm(meshes(network, plain_mesh) - meshes(eager, plain_mesh), axis=-1).max()
            label = f"{people} in a 720p frame on {backend}"
            yield _verdict(off_mm <= MAX_VERTEX_MM), f"{label}: vertices within {off_mm:.2f} mm of eager float32"
            fast_ms, eager_ms = (self._median_ms(partial(meshes, one, skin)) for one in (network, eager))
            yield (
                "ok" if fast_ms <= target_ms and eager_ms / fast_ms >= TARGET_SPEED_UP else "slow",
                f"{label}: {fast_ms:.2f} ms, {eager_ms / fast_ms:.1f}x eager float32's {eager_ms:.2f} "
                f"(targets on an H100: {target_ms:.0f} ms, {TARGET_SPEED_UP:.0f}x)",
            )

    def _median_ms(self, call: Callable[[], object]) -> float:
        call()  # It may compile something.
        times_s = []
        for _ in range(self._options.runs):
            start_s = time.perf_counter()
            call()
            times_s.append(time.perf_counter() - start_s)
        return 1e3 * statistics.median(times_s)

    def _pipeline(self, backend: Backend) -> Lines:
        label = f"the whole pipeline on {backend.name}"
        if lacks := missing_packages("", *_PIPELINE_PACKAGES):
            yield "skipped", f"{label}: needs {lacks[0].what}"
        elif not all((backend.name, name) in self._networks for name in ("camerahmr", "humanfov")):
            yield "skipped", f"{label}: one of its networks failed"
        else:
            from .pipeline_speed import pipeline_speeds

            networks = self._networks[backend.name, "camerahmr"], self._networks[backend.name, "humanfov"]
            for verdict, text in pipeline_speeds(self._options, backend.name, *networks, self._scratch):
                yield verdict, f"{label}: {text}"


def _meshes(network: Network, skin: Callable[..., object], crops: Crops, tokens: Array) -> Array:
    """A new view of the frame each time, so that it is uploaded each time."""
    rotations, betas, weak_cameras = network(crops._replace(image=crops.image[:]), tokens)
    people = zip(rotations, betas, translations(weak_cameras, tokens), strict=True)
    return np.array([skin(*person) for person in people])


def _product_skinning() -> Callable[..., Array]:
    from ...scene.body import open_body
    from .stand_in import smpl_sized

    body = smpl_sized(open_body())
    return lambda rotations, betas, transl: body.skin(body.rest_vertices(betas), rotations, betas, transl)


def plain_mesh(rotations: Array, betas: Array, transl: Array) -> Array:
    """`BodyModel.skin` for a machine with no numba."""
    with np.load(_BODY_PATH) as body:
        joints = np.tensordot(np.append(1, betas), body["rest_joints"][: 1 + len(betas)], 1)
        moves = np.tile(np.eye(4), (len(joints) + 1, 1, 1))  # The last is the root's parent.
        for j, parent in enumerate(body["parents"]):
            if j < len(rotations):
                moves[j, :3] = np.column_stack([rotations[j], joints[j] - rotations[j] @ joints[j]])
            moves[j] = moves[parent] @ moves[j]
        blended = np.einsum("vs,vsij->vij", body["skin_weights"], moves[body["skin_joints"], :3])
        rest = body["template"] + np.tensordot(betas, body["shape_dirs"][: len(betas)], 1)
    return np.asarray(np.einsum("vij,vj->vi", blended[..., :3], rest) + blended[..., 3] + transl)


def _guarded(lines: Lines) -> Lines:
    try:
        yield from lines
    except LivemeshError as refusal:
        yield "FAILED", str(refusal)


def _verdict(passed: object) -> str:
    return "ok" if passed else "FAILED"
