"""The commands that make the body and the weights, make labels, and measure error."""

import os
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from .common import Commands, store
from .engines import engine

PROTOCOLS = ("3dpw", "emdb", "rich", "spec", "coco", "ssp-3d", "plain")
_DEFAULT = "default: %(default)s"


def add_commands(commands: Commands) -> None:
    _add_train(commands.add("train", "research.train:train", "make the body and the weights (needs the `train` extra)"))

    fit = commands.add(
        "fit", "research.fit:fit", "fit bodies to a folder of pictures, as labels to train CameraHMR on", store
    )
    fit.add_argument("pictures", type=Path, metavar="DIR")
    fit.add_argument("--out", type=Path, required=True, metavar="FILE", help="the label file to write")
    fit.add_argument("--people", type=Path, metavar="FILE", help="boxes and 2D joints (default: the open engine's)")
    fit.add_argument("--threshold", type=float, default=30, metavar="E", help=f"keep fits of less energy ({_DEFAULT})")
    fit.add_argument("--overwrite", action="store_true", help="replace the label file")
    _official(fit)

    evaluate = commands.add(
        "evaluate", "research.evaluate:evaluate", "measure error on clips or on a label file", engine
    )
    evaluate.add_argument("data", type=Path, metavar="PATH", help="a folder of clips with truth, or a label file")
    lenses = ["true", "estimated", "diagonal", "5000"]
    evaluate.add_argument("--lens", choices=lenses, help="default: estimated, but true for a plain label file")
    evaluate.add_argument("--results", type=Path, metavar="DIR", help="for clips: score DIR/CLIP/motion.npz, as it is")
    labels = evaluate.add_argument_group("label files")
    labels.add_argument("--pictures", type=Path, metavar="DIR", help="default: the file's own folder")
    labels.add_argument("--protocol", choices=PROTOCOLS, help="default: how the file's name starts, else plain")
    labels.add_argument("--as-published", action="store_true", help="with the slips that the authors' figures have")
    labels.add_argument("--baseline", type=Path, metavar="FILE", help="also score the mean pose of these labels")
    _official(evaluate)


def _add_train(train: ArgumentParser) -> None:
    steps = train.add_subparsers(dest="step", required=True, metavar="STEP")

    def step(name: str, about: str, *groups: Callable[[ArgumentParser], None]) -> ArgumentParser:
        added = steps.add_parser(name, help=about, description=about)
        added.add_argument("--out", type=Path, required=True, metavar="DIR")
        for group in groups:
            group(added)
        return added

    step("body", "bake Anny into open_body.npz")
    face = step("face", "bake Anny's expressions into open_face.npz, and fit expression.npz", store)
    face.add_argument("--count", type=_count, default=3000, metavar="N", help=f"faces to render ({_DEFAULT})")
    render = step("render", "follow people through rendered clips with the landmark network", _studio, store)
    render.add_argument("--count", type=_count, default=115_000, metavar="N", help=f"pictures ({_DEFAULT})")
    render.add_argument("--animations", type=Path, nargs="+", default=[], metavar="FILE", help="glTF, for more poses")
    render.add_argument("--processes", type=_count, default=os.cpu_count(), metavar="N", help="default: one a core")
    render.add_argument(
        "--no-silhouettes", action="store_true", help="a little quicker, but of no use to `train build`"
    )
    step("landmarks", "fit open_body.npz's landmark regressor to the rendered people", _people)
    step("build", "train build.onnx", _people, _loop("2000"))

    lifter_steps = _loop("8000 with --people or --small, else 400 epochs")
    lifter = step("lifter", "train head.onnx and lifter.onnx, or ExtraPose as published", lifter_steps, _start)
    ablation = step("ablation", "train and score each row of ExtraPose's ablation", _loop("400 epochs; --small 8000"))
    for command in (lifter, ablation):
        data = command.add_mutually_exclusive_group(required=True)
        if command is lifter:
            data.add_argument("--people", type=Path, metavar="DIR", help="what `train render` wrote")
        data.add_argument("--mocap", type=Path, metavar="DIR", help="motion capture, with its index.tsv")
        data.add_argument("--h36m", type=Path, metavar="DIR", help="Human3.6M in Martinez's packaging")
        command.add_argument("--hourglass", action="store_true", help="its stacked-hourglass 2D, and not the true 2D")
        command.add_argument("--poses", type=_count, metavar="N", help="to draw from --mocap (default: 300000)")
        command.add_argument("--fixed-bones", action="store_true", help="as published: do not draw bone lengths anew")
        command.add_argument("--small", action="store_true", help="a quarter as wide, for a minute on a CPU")
    for part in ("camera", "bones", "direction-loss"):
        lifter.add_argument(f"--no-{part}", action="store_true", help=f"ExtraPose without the {part.replace('-', ' ')}")
    lifter.add_argument("--mixture", action="store_true", help="the mixture-density network, with five hypotheses")

    fov = step("humanfov", "train humanfov.onnx", _loop("1500"))
    data = fov.add_mutually_exclusive_group(required=True)
    data.add_argument("--photos", type=Path, metavar="DIR", help="photographs with their EXIF")
    data.add_argument("--panoramas", type=Path, metavar="DIR", help="with its labels.tsv")
    fov.add_argument("--mocap", type=Path, metavar="DIR", help="for the people rendered into panoramas")

    pictures = step("pictures", "render people, with labels for camerahmr and densekp", _studio)
    pictures.add_argument("--count", type=_count, default=10_000, metavar="N", help=_DEFAULT)
    pictures.add_argument("--split", choices=["train", "val"], default="train", help=f"whose poses ({_DEFAULT})")
    pictures.add_argument("--seed", type=_seed, default=0, metavar="N", help=_DEFAULT)
    pictures.add_argument("--overwrite", action="store_true", help="write into a folder that is not empty")
    for name, title in (("camerahmr", "CameraHMR"), ("densekp", "DenseKP")):
        crops = step(name, f"train {title} on label files", _loop("5000"), _official)
        crops.add_argument("--labels", type=Path, nargs="+", required=True, metavar="FILE")
        crops.add_argument("--held-out", type=Path, required=True, metavar="FILE", help="labels to check on")
        crops.add_argument("--pictures", type=Path, nargs="+", metavar="DIR", help="for each file (default: its own)")
        crops.add_argument("--backbone", choices=["tiny", "resnet18", "vit-h"], default="resnet18", help=_DEFAULT)
        crops.add_argument("--start", type=Path, metavar="FILE", help="a checkpoint to take the weights from")
        crops.add_argument("--batch", type=_count, default=64, metavar="N", help=f"for each process ({_DEFAULT})")


def _loop(usual_steps: str) -> Callable[[ArgumentParser], None]:
    def add(command: ArgumentParser) -> None:
        group = command.add_argument_group("the run", "Give the same command again to resume it.")
        group.add_argument("--steps", type=_count, metavar="N", help=f"default: {usual_steps}")
        group.add_argument("--seed", type=_seed, default=0, metavar="N", help=_DEFAULT)
        group.add_argument("--devices", type=_count, default=1, metavar="N", help="GPUs, or else CPU processes")
        group.add_argument("--machines", type=_count, default=1, metavar="N", help="each with as many devices")

    return add


def _people(command: ArgumentParser) -> None:
    command.add_argument("--people", type=Path, required=True, metavar="DIR", help="what `train render` wrote")


def _start(command: ArgumentParser) -> None:
    command.add_argument("--start", type=Path, metavar="FILE", help="a lifter.onnx to go on from, beside its head.onnx")


def _studio(command: ArgumentParser) -> None:
    command.add_argument("--mocap", type=Path, required=True, metavar="DIR", help="motion capture, with its index.tsv")
    command.add_argument("--backgrounds", type=Path, required=True, metavar="DIR", help="JPEG pictures without people")


def _official(command: ArgumentParser) -> None:
    command.add_argument("--official", type=Path, metavar="DIR", help="SMPL's and CameraHMR's files, for SMPL labels")


def _count(text: str, least: int = 1) -> int:
    if not (text.isdecimal() and least <= int(text) <= 10**9):
        raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to a billion")
    return int(text)


def _seed(text: str) -> int:
    return _count(text, 0)
