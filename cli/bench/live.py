"""`livemesh bench live`: the server's rate and delay, and the page's, with 720p video at 30 frames a second."""

import asyncio
import importlib.util
import itertools
import multiprocessing
import tempfile
import time
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from ...engines import catalog
from ...engines.models import Models
from ...scene.arrays import Image
from ...stream.sources.files import open_source
from ...viewers.warm_up import warm_up
from ...viewers.web.access import Access, confine_webrtc
from ...viewers.web.limits import Limits
from ...viewers.web.server import Server
from ..options import models_from, settings_from
from ..tables import print_table
from .chromium import chromium, find_chromium, write_camera
from .client import connected, encoded

CASES = ((1, 1), (2, 1), (4, 1), (1, 2), (1, 4))
"""People in the picture, and sessions."""
SETTLE_S = 4.0
MEASURE_S = 10.0

Samples = list[tuple[float, int]]
"""A delay in milliseconds and a number of people, for each result of one session."""

_SAMPLE = """([startMs, endMs]) => {
  window.samples = [];
  document.addEventListener("livemesh:drawn", ({ detail: { delayMs, result } }) => {
    if (Date.now() >= startMs && Date.now() < endMs) samples.push([delayMs, result.people.length]);
  });
}"""


def bench_live(options: Namespace, cases: Sequence[tuple[int, int]] = CASES, seconds: float = MEASURE_S) -> None:
    settings = settings_from(options)
    models = models_from(options)
    warm_up(models, settings)
    walk = _walk(models)
    scenes = {people: _scene(walk, people) for people, _ in cases}
    print(f"1280 x 720 at 30 frames a second; {models.engine.name} engine on {models.backend.name}, ", end="")
    print(f"{models.parallel_calls} cores, which the senders share.")
    with (
        tempfile.TemporaryDirectory() as takes,
        closing(Server(models, settings, Access(), Limits(sessions=16), Path(takes))) as server,
    ):
        print("\nServer: from a frame being decoded to its result being sent", flush=True)
        # A process of their own keeps the senders off the server's interpreter lock.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as senders:
            videos = {people: encoded(scene) for people, scene in scenes.items()}
            _report(
                cases,
                seconds,
                [senders.submit(_send, server.urls[0], videos[p], n, seconds).result() for p, n in cases],
            )
        if not (find_chromium() and importlib.util.find_spec("playwright")):
            print("\nTo time the page too, install Chromium and `pip install playwright`.")
            return
        print("\nPage, in headless Chromium: from a frame being captured to its meshes being drawn", flush=True)
        _report(cases, seconds, [_browse(server.urls[0], scenes[p], n, seconds) for p, n in cases])


def _report(cases: Sequence[tuple[int, int]], seconds: float, runs: Sequence[Sequence[Samples]]) -> None:
    rows: list[Sequence[str]] = [("people", "sessions", "found", "results/s each", "median ms", "99th percentile ms")]
    for (people, sessions), run in zip(cases, runs, strict=True):
        samples = list(itertools.chain(*run))
        delays_ms, found = np.array(samples).T if samples else np.full((2, 1), np.nan)
        figures = found.mean(), len(samples) / sessions / seconds, *np.percentile(delays_ms, [50, 99])
        rows.append((str(people), str(sessions), *(f"{figure:.1f}" for figure in figures)))
    print_table(*rows)


def _walk(models: Models) -> list[Image]:
    """A second of the demo's clip, cut down to the one person who walks through it, forwards and then backwards."""
    with closing(open_source(models.store.path(catalog.DEMO_CLIP)).frames()) as frames:
        walk = [frame.image[394:, 885:1485].copy() for frame in itertools.islice(frames, 75, 105)]
    return walk + walk[::-1]


def _scene(walk: Sequence[Image], people: int) -> list[Image]:
    """That many copies of the walk, as large as they fit."""
    rows = 1 if people <= 2 else 2
    columns = people // rows
    side = min(720 // rows, 1280 // columns)
    x = (1280 - columns * side) // 2
    y = (720 - rows * side) // 2
    tiled = (np.tile(cv2.resize(image, (side, side)), (rows, columns, 1)) for image in walk)
    return [np.pad(image, ((y, y), (x, x), (0, 0)), constant_values=90) for image in tiled]


def _send(url: str, video: Sequence[bytes], sessions: int, seconds: float) -> list[Samples]:
    async def session(start_s: float) -> Samples:
        samples = []
        async with connected(url, video) as client:
            while (result := await client.next("result")) and (now_s := time.perf_counter()) < start_s + seconds:
                if now_s >= start_s:
                    samples.append((result["server_ms"], len(result["people"])))
        return samples

    async def together(start_s: float) -> list[Samples]:
        return await asyncio.gather(*(session(start_s) for _ in range(sessions)))

    confine_webrtc("127.0.0.1")
    return asyncio.run(together(time.perf_counter() + SETTLE_S))


def _browse(url: str, scene: Sequence[Image], sessions: int, seconds: float) -> list[Samples]:
    with tempfile.TemporaryDirectory() as folder, chromium(write_camera(Path(folder, "camera.y4m"), scene)) as browser:
        pages = [browser.new_page(permissions=["camera"]) for _ in range(sessions)]
        for page in pages:
            page.goto(url)
        start_s = time.time() + SETTLE_S * sessions
        for page in pages:
            page.evaluate(_SAMPLE, [1e3 * start_s, 1e3 * (start_s + seconds)])
        pages[0].wait_for_timeout(1e3 * (start_s + seconds - time.time()))
        return [page.evaluate("samples") for page in pages]
