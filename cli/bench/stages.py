"""`livemesh bench`: where the time goes."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path

from ...engines import catalog
from ...exports.overlay.video import overlay_name, write_overlay
from ...exports.progress import begin_stage
from ...stream.session import Session
from ...stream.sources.files import open_source
from ..options import models_from, settings_from
from ..progress import progress_bars
from ..tables import print_table


def bench(options: Namespace) -> None:
    if options.input == Path("live"):
        from .live import bench_live

        bench_live(options)
    else:
        _bench_file(options)


def _bench_file(options: Namespace) -> None:
    models = models_from(options)
    source = open_source(options.input or models.store.path(catalog.DEMO_CLIP))
    with tempfile.TemporaryDirectory() as scratch:
        for title in ("Warming up", "Timing"):
            session = Session(source, settings_from(options), models)
            with progress_bars() as show:
                advance = begin_stage(title, source.frame_count and 2 * source.frame_count, show)
                start_s = time.perf_counter()
                motion = session.motion(advance)
                tracked_s = time.perf_counter()
                write_overlay(source, motion, Path(scratch, overlay_name(source)), session.stopwatch, advance)
                drawn_s = time.perf_counter()

    frames = len(motion)
    (width, height) = motion.shots[0].camera.size_px
    print(f"{source.name}: {frames} frames of {width} x {height}, {len(motion.rows) / frames:.1f} people a frame")
    print(f"{models.engine.name} engine on {models.backend.name}, {models.parallel_calls} cores\n")
    stages = session.stopwatch.seconds.items()
    print_table(("stage", "ms a frame"), *((stage, f"{1e3 * seconds / frames:10.2f}") for stage, seconds in stages))
    print("\nStages overlap, and their times include waiting for a core.")
    print(f"Tracking: {frames / (tracked_s - start_s):.0f} frames a second")
    print(f"Tracking and overlay: {frames / (drawn_s - start_s):.0f} frames a second")
