"""What can be downloaded of a take. Each file is made when it is first asked for, and kept until the next result."""

import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from ....exports.exporting import write_exports
from ....exports.overlay.video import overlay_name, write_overlay
from ....exports.progress import OnProgress, begin_stage, unwatched
from ....exports.registry import FORMATS, MOTION, SUMMARY, Export, Rigging
from ....scene.errors import LivemeshError
from ....stream.sources.files import open_source
from ....stream.threads import Stopwatch
from ..messages import Message
from .review import Review
from .take import Take

OVERLAY = "overlay"
RESULT = "result"
"""`motion.npz`, `summary.json` and the overlay, as `process` writes them."""

_LABELS = {OVERLAY: "Overlay", "report": "Report", "events": "Events", RESULT: "Result"}
_USES = {
    OVERLAY: "The footage with the meshes",
    "report": "Joint angles and key frames",
    "glb": "For Blender, Unity and Unreal",
    "bvh": "Skeletons, for retargeting",
    "vrma": "An animation for VRM avatars",
    "smpl": "Parameters, for research code",
    "csv": "Joints and angles, as tables",
    "events": "Repetitions, jumps and steps",
    "trc": "Markers and angles for OpenSim",
    "obj": "A mesh for every frame; large",
    "ply": "A mesh for every frame; large",
    RESULT: "motion.npz, summary and overlay",
}


def offered(review: Review) -> list[Message]:
    """The downloads that this result has, for the page's list."""
    names = [*([OVERLAY] if review.picture else []), *(FORMATS if len(review.motion.rows) else []), RESULT]
    return [{"name": name, "label": _LABELS.get(name, name.upper()), "use": _USES.get(name, "")} for name in names]


def prepared(take: Take, review: Review, name: str, on_progress: OnProgress) -> Path:
    """The one file of a download: a zip, if it is of several. It may take as long as the footage does."""
    if name == OVERLAY and review.has_meshes and review.picture:
        return review.picture
    downloads = take.folder / "downloads"
    folder = downloads / str(take.revision) / name
    if not folder.is_dir():
        for place in downloads, folder.parent:
            place.mkdir(exist_ok=True)  # But not the take's own, which may have been deleted.
        for stale in set(downloads.iterdir()) - {folder.parent}:
            shutil.rmtree(stale, ignore_errors=True)
        with TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
            (ready := Path(scratch, "ready")).mkdir()
            (stage := Path(scratch, "stage")).mkdir()
            files = _write(take, review, name, stage, on_progress)
            if not files:
                raise LivemeshError("This take has nothing for that format.")
            if len(files) == 1:
                files[0].replace(ready / files[0].name)
            else:
                _zip(files, ready / f"{name}.zip")
            try:
                ready.replace(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another request was quicker.
                    raise
    return next(folder.iterdir())


def on_character(review: Review, character: bytes) -> bytes:
    """The GLB with a visitor's character in it. That is alone in its folder, so it can name no other file."""
    with TemporaryDirectory() as scratch:
        (path := Path(scratch, "own", "This file")).parent.mkdir()
        path.write_bytes(character)
        wanted = Export("glb", rigging=Rigging(str(path)))
        try:
            (name,) = write_exports(Path(scratch), review.motion, [wanted], None, unwatched)
        except LivemeshError as error:
            raise LivemeshError(f"{str(error).replace(str(path), path.name)}.") from error
        return Path(scratch, name).read_bytes()


def _write(take: Take, review: Review, name: str, stage: Path, on_progress: OnProgress) -> list[Path]:
    if name == OVERLAY:
        source = open_source(take.footage)
        on_frame = begin_stage("Drawing", len(review.motion), on_progress)
        write_overlay(source, review.motion, stage / overlay_name(source), Stopwatch(), on_frame)
        return [stage / overlay_name(source)]
    overlay = prepared(take, review, OVERLAY, on_progress) if name in ("report", RESULT) and review.picture else None
    if name == RESULT:
        review.motion.save(stage / MOTION)
        return [path for path in (stage / MOTION, review.folder / SUMMARY, overlay) if path and path.exists()]
    return [stage / file for file in write_exports(stage, review.motion, [Export(name)], overlay, on_progress)]


def _zip(files: Iterable[Path], path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in files:
            archive.write(file, file.name)
