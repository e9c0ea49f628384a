"""`livemesh view`."""

import time
from argparse import Namespace
from contextlib import closing, suppress
from pathlib import Path

from ...exports.results.folder import overlay_in
from ...stream import load
from ...viewers.replay import REPEAT_S, Replay
from ...viewers.window.handle import Window
from .export import folder_of
from .live import chosen_view, has_opened


def view(options: Namespace) -> None:
    folder = folder_of(options.input)
    replay = Replay(load(options.input, options.models), overlay_in(folder))
    with suppress(KeyboardInterrupt):
        if chosen_view(options) != "open3d" or not _show_in_window(replay, options):
            _show_in_page(replay, folder, options)


def _show_in_window(replay: Replay, options: Namespace) -> bool:
    """Gives whether the window could open."""
    with closing(Window(replay.close, lambda: None, replay=replay)) as window:
        if not has_opened(window, options):
            return False
        print(f"Replaying {replay.motion.source}. Ctrl-C stops.", flush=True)
        replay.seek(0)
        with closing(replay.results()) as results:
            for result in results:
                window(result)
    return True


def _show_in_page(replay: Replay, folder: Path, options: Namespace) -> None:
    """The page plays the result by itself. The replay is for other clients, which watch it as a live source."""
    from ...viewers.web.broadcast import Broadcast
    from ...viewers.web.takes.review import Review
    from .serve import serving

    review = Review(replay.motion, folder, overlay_in(folder), has_meshes=True)
    with (
        closing(Broadcast(replay.motion.source, replay)) as broadcast,
        serving(options, review, broadcast),
        closing(replay.results()) as results,
    ):
        while True:
            if broadcast.watchers:
                broadcast(next(results))
            else:
                time.sleep(REPEAT_S)
