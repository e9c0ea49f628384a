"""`livemesh view`."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from ...exports.results.folder import overlay_in
from ...scene.results.frames import FrameResult
from ...stream import load
from ...viewers.replay import Replay
from ...viewers.window.handle import Window
from .export import folder_of
from .live import chosen_view, has_opened


def view(options: Namespace) -> None:
    replay = Replay(load(options.input, options.models), overlay_in(folder_of(options.input)))
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        show: Callable[[FrameResult], object] | None = None
        if chosen_view(options) == "open3d":
            window = stack.enter_context(closing(Window(replay.close, lambda: None, replay=replay)))
            if has_opened(window, options):
                print(f"Replaying {replay.motion.source}. Ctrl-C stops.", flush=True)
                show = window
        if show is None:
            from ...viewers.web.broadcast import Broadcast
            from .serve import serving

            show = broadcast = stack.enter_context(closing(Broadcast(replay.motion.source, replay)))
            stack.enter_context(serving(options, None, broadcast))
        replay.seek(0)
        for result in stack.enter_context(closing(replay.results())):
            show(result)
