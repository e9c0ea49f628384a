"""Publishing: from a motion to a folder's result. Files, recordings and rescaled results all come this way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ...scene.results.motion import Motion
from ..exporting import add_exports, write_exports
from ..progress import OnProgress, unwatched
from ..registry import MOTION, SUMMARY, Export, export_named
from .folder import ResultFolder, overlay_in
from .listing import result_names_in
from .summary import write_summary


def publish(
    folder: ResultFolder,
    motion: Motion,
    run: Mapping[str, object],
    *,
    stage: Path | None = None,
    overlay: Path | None = None,
    draw: Callable[[Path], Path] | None = None,
    exports: Sequence[Export] = (),
    fingerprint: str = "",
    is_whole: bool = True,
    on_progress: OnProgress = unwatched,
) -> None:
    """Make `motion` the folder's result, with `run` in its summary. An earlier result stays until all is ready.

    `stage` is a recording's own folder, whose overlay is taken too. `draw` writes an overlay into the folder that it is
    given, and returns its path. `overlay` is one that exists already, for the report; if it is the folder's, it stays.
    """
    # With no result to lose, or a take that cannot be made again, each part is saved as soon as it is ready.
    part_by_part = stage is not None or MOTION not in folder.replaceable()
    keep = [overlay.name] if overlay and overlay.parent.samefile(folder.path) else []
    stage = stage or folder.new_stage()
    motion.save(stage / MOTION)
    write_summary(motion, run, stage / SUMMARY)
    if draw and not part_by_part:
        overlay = draw(stage)
    files: dict[str, Export | None] = dict.fromkeys(result_names_in(stage))
    if not part_by_part:
        files |= write_exports(stage, motion, exports, overlay, on_progress)
    has_more = part_by_part and bool(draw or exports)
    folder.replace_result(stage, files, fingerprint, is_whole and not has_more, keep)
    if has_more:
        if draw:
            folder.add({draw(folder.new_stage()).name: None})
        add_exports(folder, motion, exports, False, overlay or overlay_in(folder.path), on_progress)
        folder.mark_whole()


def foreseen_names(folder: ResultFolder, overlay: str | None, formats: Iterable[str]) -> list[str]:
    """Names that a new result is sure to take. Those that hold a person's id are known only at its end."""
    shared = [Export(format) for format in formats]
    exported = [name for name in result_names_in(folder.path) if export_named(name) in shared]
    return [MOTION, SUMMARY, *filter(None, [overlay]), *exported]
