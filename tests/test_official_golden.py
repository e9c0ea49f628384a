"""The official networks on seeded weights, against the authors' outputs. LIVEMESH_BLOCKS=32 runs the full depth."""

import os
import zlib

import numpy as np
import pytest

from .official import BLOCKS, reference_keys, seeded, torch  # isort: skip

from livemesh.engines.backends.device import Device
from livemesh.engines.backends.openvino_backend import OpenVinoBackend
from livemesh.engines.backends.torch_backend import TorchBackend
from livemesh.engines.official import framing, networks
from livemesh.engines.official.camsmplify import CROP_PX, energy_terms
from livemesh.engines.official.seeded import seeded_graph
from livemesh.scene.camera import Camera
from livemesh.scene.rotations import columns_to_matrix

pytestmark = pytest.mark.golden

DEPTH = int(os.environ.get("LIVEMESH_BLOCKS", BLOCKS))
ON_CROPS = ["camerahmr", "camerahmr_smplx", "densekp"]


@pytest.fixture(scope="module")
def golden(shared):
    return lambda name: dict(np.load(shared / f"reference/{name}.golden.npz"))


@pytest.fixture(scope="module")
def framed(golden):
    framed = golden("preprocess")
    return framed | {"boxes": np.column_stack([framed["center"], framed["box_size"]]).astype(float)}


@pytest.fixture(scope="module", params=ON_CROPS)
def graph(request, shared, tmp_path_factory):
    if DEPTH == BLOCKS:
        yield seeded(request.param, tmp_path_factory)
    else:
        yield (deep := seeded_graph(request.param, DEPTH, tmp_path_factory.mktemp("deep")))
        deep.path.unlink()


def near(values, expected, tolerance):
    np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance)


def watch(module, *names):
    seen = {}
    for name in names:
        module.get_submodule(name).register_forward_hook(lambda _, __, out, name=name: seen.update({name: out}))
    return seen


def inputs_for(graph, framed):
    crops = np.ascontiguousarray(framed["crops_u8"][:, :, 32:224])
    return [crops] if graph.path.stem == "densekp" else [crops, framed["bbox_token"].astype(np.float32)]


def check_outputs(outputs, golden, framed):
    wanted = {key.removeprefix(f"d{DEPTH}_"): values for key, values in golden.items()}
    if "keypoints" in wanted:
        return near(outputs[0], wanted["keypoints"], 1e-4)
    rotations, betas, weak_camera = outputs
    parts = [part for part in ("global_orient", "body_pose", "left_hand_pose", "right_hand_pose") if part in wanted]
    near(rotations, np.concatenate([wanted[part] for part in parts], 1), 1e-4)
    columns = wanted["pose6d"].reshape(4, -1, 2, 3)[:, :22]
    near(rotations[:, :22], columns_to_matrix(columns[:, :, 0], columns[:, :, 1]), 1e-4)
    near(betas, wanted["betas"], 1e-4)
    near(weak_camera, wanted["cam"], 1e-4)
    return near(framing.translations(weak_camera, framed["bbox_token"]), wanted["translation"], 1e-3)


@pytest.mark.parametrize("name", [*ON_CROPS, "humanfov"])
def test_the_weights_are_exactly_the_required_ones(name, shared, tmp_path_factory):
    keys = {key: about for key, about in reference_keys(shared, name).items() if about["role"] == "required"}
    ours = {key: list(like.shape) for key, like in networks.unfilled(name).state_dict().items()}
    assert {key: shape for key, shape in ours.items() if "num_batches" not in key} == {
        key: about["shape"] for key, about in keys.items() if "num_batches" not in key
    }
    filled = torch.load(seeded(name, tmp_path_factory).path, mmap=True)
    assert all(zlib.crc32(filled[key].numpy()) == keys[key]["fill_crc32"] for key in filled.keys() & keys.keys())


def test_in_torch(graph, golden, framed):
    module, wanted = networks.load(graph.path), golden(graph.path.stem)
    head = next(name for name, _ in module.named_children() if name.endswith("head"))
    seen = watch(module, "backbone.patch_embed", "backbone.blocks.0", "backbone", f"{head}.transformer")
    network = TorchBackend(Device("cpu")).load(type(graph)(graph.path, graph.outputs, (0, 1), lambda _: module))
    check_outputs(network(*inputs_for(graph, framed)), wanted, framed)
    near(seen["backbone.patch_embed"].flatten(2).mT[..., ::80], wanted["patch_sub"], 1e-4)
    near(seen["backbone.blocks.0"][..., ::80], wanted["block0_sub"], 1e-4)
    near(seen["backbone"][..., ::40], wanted[f"d{DEPTH}_features_sub"], 1e-4)
    near(seen[f"{head}.transformer"], wanted[f"d{DEPTH}_token_out"], 1e-4)


def test_through_onnx(graph, golden, framed, tmp_path):
    network = OpenVinoBackend(tmp_path, 1).load(graph)
    check_outputs(network(*inputs_for(graph, framed)), golden(graph.path.stem), framed)
    if graph.path.stem == "camerahmr":  # From the picture itself, with our own crops.
        rotations, betas, _ = network(framing.person_crops(framed["image"], framed["boxes"]), framed["bbox_token"])
        near(betas, golden("camerahmr")[f"d{DEPTH}_betas"], 5e-3)
        near(rotations[:, 1:], golden("camerahmr")[f"d{DEPTH}_body_pose"], 2e-2)
    for exported in tmp_path.glob("*/*"):
        exported.unlink()


def test_humanfov(golden, framed, tmp_path, tmp_path_factory):
    wanted, graph = golden("humanfov"), seeded("humanfov", tmp_path_factory)
    squares = np.array([framing.letterbox(framed["image"]), framing.letterbox(framed["image"][:, 200:511])])
    assert np.array_equal(squares, wanted["letterbox_u8"])
    module = networks.load(graph.path)
    seen = watch(module, "normalise", "backbone", "backbone.layer1", *(f"backbone.stage{n}" for n in (2, 3, 4)))
    for (fov,) in (module(torch.from_numpy(squares) / 255), OpenVinoBackend(tmp_path, 1).load(graph)(squares)):
        near(fov, wanted["fov"], 1e-5)
        for vertical, (height, width), K in zip(fov[:, 1].tolist(), wanted["image_hw"], wanted["K"], strict=True):
            near(Camera.from_vfov(np.degrees(vertical), (width, height)).K, K, 0.01)
    near(seen["normalise"][..., ::8, ::8], wanted["input_sub"], 1e-5)
    near(seen["backbone"], wanted["pooled"], 1e-4)
    near(seen["backbone.layer1"].mean((2, 3)), wanted["layer1_mean"], 1e-4)
    for stage in ("stage2", "stage3", "stage4"):
        near(torch.cat([one.mean((2, 3)) for one in seen[f"backbone.{stage}"]], 1), wanted[f"{stage}_mean"], 1e-4)


def test_crops_on_the_host_and_on_the_device(framed):
    whole, seen = (framing.person_crops(framed["image"], framed["boxes"], width) for width in (256, 192))
    near(np.linalg.inv(whole.affines[..., :2]), framed["affine"][..., :2], 1e-5)
    for crops, wanted in ((whole, framed["crops_u8"]), (seen, framed["crops_u8"][:, :, 32:224])):
        for pixels in (crops.pixels(), Device("cpu").crop(crops).numpy()):
            off = abs(pixels.astype(int) - wanted)
            assert off.max() <= 7
            assert off.sum((1, 2, 3)).max() / (256 * 256 * 3) < 0.05
    normalised = networks.unfilled("densekp", 1).normalise(torch.from_numpy(framed["crops_u8"]) / 255)
    near(normalised[..., ::8, ::8], framed["crops_norm_sub"], 1e-5)


def test_box_token_and_translation(framed):
    camera, boxes = Camera(framed["K"].astype(float), (900, 563)), framed["boxes"]
    tokens = framing.box_tokens(camera.rays(boxes[:, :2]), boxes[:, 2], camera.K[1, 1])
    near(tokens, framed["bbox_token"], 1e-5)
    near(framing.translations(framed["weak_cam"], tokens), framed["translation"], 1e-5)


def test_camsmplify_energy(golden):
    g = {key: values.astype(float) for key, values in golden("protocol").items()}
    camera, side = Camera(g["fit_K"], (2000, 2000)), g["fit_box_size"]
    joints = camera.project(g["loss_pred_joints"][:, :25] + g["fit_t"])
    dense = camera.project(g["eval_pred_vertices"][:, g["fit_dense_ids"].astype(int)] + g["fit_t"])
    slip = 1 / side + 1 / CROP_PX  # The authors' code shifts the dense points by this much; ours does not.
    terms = energy_terms(
        (joints - g["fit_joints2d"]) / side,
        g["fit_joint_weight"],
        (dense - g["fit_center"]) / side + slip - g["fit_dense_kp"],
        (g["fit_pose"] - g["fit_pose_init"])[None],
        g["eval_pred_vertices"] - g["eval_gt_vertices"],
        g["loss_pred_betas"] - g["loss_gt_betas"],
    )
    np.testing.assert_allclose(terms[0], g["fit_terms"], rtol=1e-5)
