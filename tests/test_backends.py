"""The converter, TensorRT's build, and the code that feeds a GPU, as far as a CPU can take them."""

import ctypes
import importlib
import re
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from .official import networks, seeded, torch  # isort: skip

from livemesh.cli.bench.gpu_check import plain_mesh
from livemesh.cli.bench.pipeline_speed import pipeline_speeds
from livemesh.engines import catalog
from livemesh.engines.backends import tensorrt_backend
from livemesh.engines.backends.choice import FirstThatWorks
from livemesh.engines.backends.device import Device, DeviceNetwork
from livemesh.engines.backends.interface import Graph
from livemesh.engines.backends.openvino_backend import OpenVinoBackend
from livemesh.engines.backends.requirements import backend_lacks, gpu_lacks
from livemesh.engines.backends.tensorrt_backend import TensorRtBackend
from livemesh.engines.backends.tensorrt_build import build_plan
from livemesh.engines.backends.torch_backend import TorchBackend, run_eagerly
from livemesh.engines.backends.verify import TOLERANCE, error, probe, tolerance
from livemesh.scene.errors import LivemeshError, LivemeshWarning
from livemesh.scene.region import Crops, Region
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.stream import Models, capture

from .conftest import ROOT

OFFICIAL = ["camerahmr", "camerahmr_smplx", "densekp", "humanfov"]
OPEN = ["detector", "landmarker", "lifter", "head", "lens", "hand"]
SIDES_PX = {"detector": 224, "landmarker": 256, "hand": 224, "face": 192, "iris": 64}


def needs(lacks):
    return pytest.mark.skipif(bool(lacks), reason=f"needs {', '.join(lack.what for lack in lacks)}")


@pytest.fixture(scope="module")
def graph_of(models, tmp_path_factory):
    five = ("Identity", *(f"Identity_{n}" for n in (1, 2, 3, 4)))
    graphs = {
        "detector": Graph(models.store.path(catalog.DETECTOR), five[:2], (-1, 1)),
        "landmarker": Graph(models.store.path(catalog.LANDMARKER), five, (0, 1)),
        "hand": Graph(models.store.path(catalog.HAND), five[:4], (0, 1)),
        "face": Graph(models.store.path(catalog.FACE), ("conv2d_21", "conv2d_31"), (0, 1)),
        "iris": Graph(models.store.path(catalog.IRIS), ("output_eyes_contours_and_brows", "output_iris"), (0, 1)),
        "lifter": Graph(catalog.LIFTER.path, ("output",)),
        "lens": Graph(catalog.HUMANFOV.path, ("output",), (0, 1)),
        "head": Graph(catalog.HEAD.path, ("output",)),
    }
    return lambda name: graphs.get(name) or seeded(name, tmp_path_factory)


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    return OpenVinoBackend(tmp_path_factory.mktemp("compiled"), 1, exact=True)


@pytest.fixture(scope="module")
def rtx():
    return pytest.importorskip("tensorrt_rtx")


def converted(graph, path, half):
    pytest.importorskip("tflite")
    from livemesh.engines.backends.tflite_onnx import convert

    path.write_bytes(convert(graph.path, graph.outputs, half=half).SerializeToString())
    return replace(graph, path=path)


def some_crops(image, side_px, count=3, extend_edges=True):
    regions = [Region(200 + 9 * n, 200, 420 + 30 * n, 0.1 * n) for n in range(count)]
    return Crops(image, np.array([region.affine(side_px) for region in regions]), (side_px, side_px), extend_edges)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("name", SIDES_PX)
def test_converted_networks_match_their_originals_in_a_batch(name, half, graph_of, exact, base_frames, tmp_path):
    graph, crops = graph_of(name), some_crops(base_frames[0], SIDES_PX[name])
    outputs = exact.load(converted(graph, tmp_path / "net.onnx", half))(crops)
    for output, expected in zip(outputs, exact.load(graph)(crops), strict=True):
        is_rounded = half and name == "iris"  # The others' weights are halves already.
        assert error(output, expected) < (1e-3 if is_rounded else 1e-4)


@pytest.mark.parametrize("extend_edges", [False, True])
def test_device_crops_match_the_hosts(base_frames, extend_edges):
    crops = some_crops(base_frames[0], 96, extend_edges=extend_edges)._replace(size_px=(96, 80))
    off = abs(Device("cpu").crop(crops).numpy() - crops.pixels())
    assert off.max() <= 4
    assert off.mean() < 0.1


def test_a_frame_is_uploaded_once(base_frames):
    device = Device("cpu")
    with mock.patch.object(device, "upload", wraps=device.upload) as upload:
        for frame in (0, 1, 0, 1, 1):
            device.crop(some_crops(base_frames[frame], 8))
    assert sum(call.args[0].dtype == np.uint8 for call in upload.call_args_list) == 2


def test_half_precision_keeps_vertices_within_two_millimetres(graph_of):
    graph, device = graph_of("camerahmr"), Device("cpu")
    module = networks.load(graph.path)
    inputs = probe(graph, module.input_shapes.values(), count=1)
    full = run_eagerly(device, graph, module, inputs)
    module.halve()
    half = run_eagerly(device, graph, module, inputs)
    meshes = [plain_mesh(rotations[0], betas[0], np.zeros(3)) for rotations, betas, _ in (full, half)]
    assert 0 < np.linalg.norm(meshes[0] - meshes[1], axis=1).max() < 0.002
    assert all(weight.dtype == torch.float32 for key, weight in module.state_dict().items() if "norm" in key)


def test_the_half_precision_export_computes_the_same(graph_of, exact, tmp_path):
    graph, module = graph_of("camerahmr"), networks.load(graph_of("camerahmr").path)
    inputs = probe(graph, module.input_shapes.values())
    expected = run_eagerly(Device("cpu"), graph, module, inputs)
    module.halve()
    module.export(tmp_path / "half.onnx")
    outputs = exact.load(Graph(tmp_path / "half.onnx", graph.outputs, graph.pixel_range))(*inputs)
    assert max(map(error, outputs, expected)) < TOLERANCE / 10


def test_the_plain_mesh_is_the_products(body):
    rng = np.random.default_rng(0)
    pose, betas, transl = rng.normal(0, 0.5, (24, 3)), rng.normal(size=body.beta_count), rng.normal(size=3)
    assert abs(plain_mesh(rotvec_to_matrix(pose), betas, transl) - body.vertices(pose, betas, transl)).max() < 1e-5


@pytest.mark.parametrize("name", OFFICIAL + OPEN)
def test_tensorrt_builds_an_engine(name, graph_of, rtx):
    plan = build_plan(rtx, rtx.Logger(rtx.Logger.ERROR), graph_of(name), Device("cpu"))
    assert plan.nbytes > graph_of(name).path.stat().st_size / 3


class Simulated:
    """TensorRT's run time, with its real classes' methods, working on host addresses through OpenVINO."""

    def __init__(self, rtx, exact, graph, shape):
        self.rtx, self.graph, self.shape = rtx, graph, shape
        self.network = exact.load(replace(graph, pixel_range=None))
        self.output_shapes = [output.shape[1:] for output in self.network(np.zeros((1, *shape), np.float32))]
        self.contexts, self.wrong_by = 0, 0.0
        runtime = mock.Mock(spec_set=rtx.Runtime, deserialize_cuda_engine=self.engine)
        same = {name: getattr(rtx, name) for name in ("Logger", "TensorIOMode", "float32", "__version__")}
        self.module = ModuleType("tensorrt")
        vars(self.module).update(same, Runtime=lambda logger: runtime)

    def engine(self, plan):
        names, modes = ["input", *self.graph.outputs], self.rtx.TensorIOMode
        engine = mock.Mock(
            spec_set=self.rtx.ICudaEngine,
            num_io_tensors=len(names),
            get_tensor_name=names.__getitem__,
            get_tensor_mode=lambda name: modes.INPUT if name == "input" else modes.OUTPUT,
            get_tensor_shape=lambda name: self.rtx.Dims((-1, *self.shape)),
            get_tensor_dtype=lambda name: self.rtx.float32,
            create_execution_context=self.context,
        )
        return engine if bytes(plan) == b"plan" else None

    def context(self):
        self.contexts += 1
        shapes, addresses = {}, {}

        def set_input_shape(name, shape):
            outputs = zip(self.graph.outputs, self.output_shapes, strict=True)
            shapes.update({name: shape} | {output: (shape[0], *rest) for output, rest in outputs})
            return True

        def at(name):
            return np.ctypeslib.as_array(ctypes.cast(addresses[name], ctypes.POINTER(ctypes.c_float)), shapes[name])

        def execute(stream_handle):
            for name, values in zip(self.graph.outputs, self.network(at("input")), strict=True):
                at(name)[...] = values + self.wrong_by
            return True

        return mock.Mock(
            spec_set=self.rtx.IExecutionContext,
            set_input_shape=set_input_shape,
            get_tensor_shape=lambda name: self.rtx.Dims(shapes[name]),
            set_tensor_address=lambda name, address: addresses.update({name: address}) or True,
            execute_async_v3=execute,
        )


@pytest.fixture
def simulated(rtx, exact, graph_of, tmp_path, monkeypatch):
    graph = graph_of("detector")
    simulated = Simulated(rtx, exact, graph, (224, 224, 3))
    simulated.build = mock.Mock(return_value=memoryview(b"plan"))
    monkeypatch.setattr(tensorrt_backend, "build_plan", simulated.build)
    simulated.load = lambda: TensorRtBackend(simulated.module, Device("cpu"), tmp_path).load(graph)
    return simulated


def test_batches_are_padded_and_split_from_several_threads(simulated, exact, base_frames):
    network, pictures = simulated.load(), some_crops(base_frames[0], 224, count=11).pixels()
    expected = exact.load(simulated.graph)(pictures)
    parts = [slice(1), slice(2, 7), slice(11), slice(5, 11), slice(4, 5)]
    for threads in 1, 3:
        with ThreadPoolExecutor(threads) as pool:
            for part, outputs in zip(parts, pool.map(lambda part: network(pictures[part]), parts), strict=True):
                assert max(error(output, whole[part]) for output, whole in zip(outputs, expected, strict=True)) < 1e-4
        if threads == 1:  # Calls from several may share batches of other sizes.
            assert simulated.contexts == len({2, 1, 6, 8, 3})


def test_an_engine_is_built_once_and_again_if_damaged(simulated, tmp_path):
    simulated.load(), simulated.load()
    assert simulated.build.call_count == 1
    next(tmp_path.glob("*.plan")).write_bytes(b"pla")
    simulated.load(), simulated.load()
    assert simulated.build.call_count == 2


@pytest.mark.parametrize("wrong_by", [500, np.nan])
def test_a_wrong_engine_is_refused_and_not_kept(simulated, wrong_by, tmp_path):
    simulated.wrong_by = wrong_by
    with pytest.raises(LivemeshError, match="gives a wrong Identity"):
        simulated.load()
    assert not list(tmp_path.glob("*.plan"))


def test_processes_that_start_together_build_an_engine_once(simulated):
    simulated.build.side_effect = lambda *_: time.sleep(0.3) or mock.DEFAULT
    with ThreadPoolExecutor(3) as pool:  # Each has its own back end and device, as a process would.
        list(pool.map(lambda _: simulated.load(), range(3)))
    assert simulated.build.call_count == 1


@pytest.mark.parametrize("failure", ["wrong Identity", "out of memory"])
def test_auto_goes_on_past_an_engine_that_fails_and_says_why(simulated, exact, failure, base_frames, tmp_path):
    simulated.wrong_by = 500
    if failure == "out of memory":
        simulated.build.side_effect = torch.OutOfMemoryError("CUDA out of memory.")
    backends = {"tensorrt": TensorRtBackend(simulated.module, Device("cpu"), tmp_path), "openvino": exact}
    auto, crops = FirstThatWorks(["tensorrt", "torch", "openvino"], backends.get), some_crops(base_frames[0], 224, 1)
    with pytest.warns(LivemeshWarning, match=f"pose_detection, since tensorrt failed: .*{failure}"):
        network = auto.load(simulated.graph)
    assert auto.name == "openvino"
    assert error(network(crops)[0], exact.load(simulated.graph)(crops)[0]) == 0


def doubling(device, watch=lambda: None):
    """A network of pictures, which calls `watch` when it runs."""
    return DeviceNetwork(device, Graph(ROOT, (), (0, 255)), lambda fixed: lambda: watch() or [2 * fixed[0]], (1, 2))


@pytest.mark.parametrize("count", [1, 3])
def test_pinned_memory_is_freed_only_while_no_other_thread_can_be_recording(monkeypatch, count):
    device, empty, in_turn = Device("cpu"), torch.empty, []

    def pinned(shape, pin_memory, **kind):
        tensor = empty(shape, **kind)
        weakref.finalize(tensor.untyped_storage(), lambda: in_turn.append(device._lock._is_owned()))
        return tensor

    monkeypatch.setattr(torch, "empty", pinned)
    assert (doubling(device)(np.ones((count, 4, 4, 3), np.uint8))[0] == 2).all()
    assert in_turn == [True] * {1: 2, 3: 3}[count]  # One upload, and a download for each part of the batch.


def test_calls_that_wait_for_the_device_share_a_batch():
    device, runs = Device("cpu"), []
    network = doubling(device, lambda: runs.append(1))
    with ThreadPoolExecutor(4) as pool:
        with device.turn():
            calls = [pool.submit(network, np.full((1, 4, 4, 3), level, np.uint8)) for level in range(4)]
            while len(network._waiting) < 4:
                time.sleep(0.001)
        assert [call.result()[0].mean() for call in calls] == [0, 2, 4, 6]
    assert len(runs) == 2  # Its largest batch is of two.


def test_convolutions_run_without_tf32_and_the_callers_choice_is_kept():
    convolutions, seen = torch.backends.cudnn.conv, []
    doubling(Device("cpu"), lambda: seen.append(convolutions.fp32_precision))(np.ones((1, 4, 4, 3), np.uint8))
    assert (seen, convolutions.fp32_precision) == (["ieee"], "tf32")


def test_damaged_weights_are_named(graph_of, exact, tmp_path):
    with graph_of("densekp").path.open("rb") as whole:
        (path := tmp_path / "densekp.pt").write_bytes(whole.read(10**5))
    for backend in (exact, TorchBackend(Device("cpu"))):
        with pytest.raises(LivemeshError, match="is damaged"):
            backend.load(networks.graph(path))


def test_the_pipeline_is_timed_on_one_and_on_several_people(models, tmp_path):
    def upright(crops, tokens):
        answer = rotvec_to_matrix(np.pi * np.eye(24, 3) * (1, 0, 0)), np.zeros(10), np.array([1.0, 0, 0])
        return [np.array([part] * len(tokens)) for part in answer]

    models.store.path(catalog.DEMO_CLIP)
    lines = pipeline_speeds(
        SimpleNamespace(models=None, runs=2), "torch", upright, lambda _: [np.ones((1, 2))], tmp_path
    )
    _, one, eight = (re.search(r"following (\S+) of", text) for _, text in lines)
    assert float(one[1]) == 1
    assert 7.5 <= float(eight[1]) <= 8


BARE = """
import runpy, sys
for name in "cv2 numba av openvino onnx tflite smplx scipy PIL platformdirs tqdm yaml filelock tensorrt".split():
    sys.modules[name] = None
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_gpu_check_needs_only_torch_and_numpy(tmp_path):
    command = [
        sys.executable,
        "-c",
        BARE,
        ROOT / "benchmarks/gpu.py",
        "--device=cpu",
        "--blocks=1",
        "--runs=1",
        "--quick",
    ]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "skipped tensorrt: needs tensorrt, onnx" in result.stdout
    assert "8 in a 720p frame on torch: vertices within 0.00 mm" in result.stdout


@pytest.mark.gpu
@needs(gpu_lacks())
@pytest.mark.parametrize("name", OFFICIAL)
def test_torch_on_a_gpu(name, graph_of):
    check_on_gpu(TorchBackend(Device("cuda")), TorchBackend(Device("cpu")), graph_of(name), name)


@pytest.mark.gpu
@needs(backend_lacks("tensorrt"))
@pytest.mark.parametrize("name", OFFICIAL + OPEN)
def test_tensorrt_on_a_gpu(name, graph_of, exact, tmp_path):
    for _ in ("built", "kept"):
        backend = TensorRtBackend(importlib.import_module("tensorrt"), Device("cuda"), tmp_path)
        check_on_gpu(backend, TorchBackend(Device("cpu"), exact), graph_of(name), name)


def check_on_gpu(backend, reference, graph, name):
    if graph.define:
        shapes = networks.unfilled(name, 1).input_shapes.values()
    elif name in SIDES_PX:
        shapes = [(SIDES_PX[name], SIDES_PX[name], 3)]
    else:
        (port,) = importlib.import_module("onnx").load(graph.path).graph.input
        shapes = [[side.dim_value for side in port.type.tensor_type.shape.dim[1:]]]
    inputs = probe(graph, shapes, count=9)
    network, expected = backend.load(graph), reference.load(graph)(*inputs)
    for part in (slice(1), slice(9), slice(3, 8), slice(4, 5)):
        for output, whole in zip(network(*(one[part] for one in inputs)), expected, strict=True):
            assert error(output, whole[part]) < tolerance(graph)


@pytest.mark.gpu
@needs(backend_lacks("tensorrt"))
def test_the_open_engine_finds_the_same_person_on_tensorrt(base):
    on_gpu, on_cpu = (capture(base, models=Models(engine="open", backend=name)) for name in ("tensorrt", "openvino"))
    assert np.median(abs(on_gpu.rows["keypoints2d"][-10:] - on_cpu.rows["keypoints2d"][-10:])) < 2
