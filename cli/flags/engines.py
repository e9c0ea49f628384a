"""Flags and commands for models, engines and back ends."""

from argparse import ArgumentParser
from pathlib import Path

from .common import Commands, store


def engine(command: ArgumentParser) -> None:
    """What `cli.options.models_from` reads."""
    store(command)
    group = command.add_argument_group("engine")
    group.add_argument(
        "--engine",
        choices=["auto", "open", "camerahmr", "camerahmr-smplx"],
        default="auto",
        help="what makes the meshes (default: camerahmr if its files and a GPU are there, else open)",
    )
    group.add_argument(
        "--backend",
        choices=["auto", "tensorrt", "torch", "openvino"],
        default="auto",
        help="what runs the networks (default: the fastest that is present)",
    )
    group.add_argument(
        "--quality",
        choices=["fast", "balanced", "full", "best"],
        default="balanced",
        help="fast and balanced look only when needed, full at every frame; best adds a larger network "
        "(default: %(default)s)",
    )
    group.add_argument("--refine", action="store_true", help="fit CameraHMR's meshes to DenseKP's points (CamSMPLify)")


def add_commands(commands: Commands) -> None:
    about = "list the models and their licences, fetch the open ones, or import the official ones or your own"
    models = commands.add("models", "commands.models:models", about, store)
    models.add_argument("action", nargs="?", choices=["list", "fetch", "import"], default="list")
    models.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="to import: files, folders or zip archives")
    models.add_argument("--overwrite", action="store_true", help="replace what was imported before")

    commands.add(
        "doctor", "commands.doctor:doctor", "show what is installed, and what each engine and back end lacks", store
    )

    check = commands.add(
        "gpu-check", "bench.gpu_check:gpu_check", "check and time the GPU back ends on seeded weights", store
    )
    check.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries the command out")
    check.add_argument("--blocks", type=int, choices=range(1, 33), default=32, metavar="N", help="backbone depth")
    check.add_argument("--runs", type=int, choices=range(1, 1001), default=50, metavar="N", help="for each timing")
    check.add_argument("--quick", action="store_true", help="only CameraHMR from crop to mesh")
