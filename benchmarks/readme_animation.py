"""Make the README's pictures from the demo's clip: `live.webp`, the page as the live pipeline tracks it, and
`studio.webp`, the review of it as a take. Name one of `live` and `studio` to make only that.

The live page is stepped a frame at a time, so that the picture does not depend on this machine's speed. Its figures for
rate and delay would mean nothing, and are hidden. Needs Playwright and Chromium.
"""

import io
import itertools
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import PIL.Image

from livemesh.cli.bench.chromium import chromium
from livemesh.engines import catalog
from livemesh.stream import Models, Settings, track
from livemesh.viewers.web.access import Access
from livemesh.viewers.web.broadcast import Broadcast
from livemesh.viewers.web.limits import Limits
from livemesh.viewers.web.server import Server

IMAGES = Path(__file__).parent.parent / "docs/images"
REVIEWED_FRAME = 136
FIRST, LAST, STEP = 52, 164, 2
SIZE_PX = 1024, 448

# Draw as on a graphics card, and take the time from the clip.
PREPARE = """
const { getContext } = HTMLCanvasElement.prototype;
HTMLCanvasElement.prototype.getContext = function (kind, { failIfMajorPerformanceCaveat, ...options } = {}) {
  return getContext.call(this, kind, options);
};
WebGL2RenderingContext.prototype.getExtension = () => null;
window.drawn = { frame: -1, time_s: 0 };
performance.now = () => 1000 * (drawn.time_s + 1);
document.addEventListener("livemesh:drawn", ({ detail }) => (drawn = detail.result));
"""
HIDE_FIGURES = "for (const id of ['rate', 'delay']) document.getElementById(id).parentElement.hidden = true"
HIDE_FOLDER = "document.getElementById('kept').hidden = true"


def live():
    models, settings, pictures = Models(), Settings(causal=True), []
    with (
        tempfile.TemporaryDirectory() as takes,
        closing(Broadcast(catalog.DEMO_CLIP.name)) as broadcast,
        closing(Server(models, settings, Access(), Limits(silence_s=600), Path(takes), broadcast)) as server,
        closing(track(models.store.path(catalog.DEMO_CLIP), settings, models)) as results,
        chromium(Path(os.devnull)) as browser,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 560}, bypass_csp=True)
        page.add_init_script(PREPARE)
        page.goto(f"{server.urls[0]}#transport=websocket")
        page.get_by_text("Waiting for the first frame").wait_for()
        page.evaluate(HIDE_FIGURES)
        page.evaluate(HIDE_FOLDER)
        for result in itertools.islice(results, FIRST, LAST, STEP):
            broadcast(result)
            page.wait_for_function("frame => drawn.frame === frame", arg=result.index)
            pictures.append(PIL.Image.open(io.BytesIO(page.screenshot())).resize(SIZE_PX, PIL.Image.LANCZOS))
    more = {"save_all": True, "append_images": pictures[1:], "duration": 1000 * STEP // 30}
    pictures[0].save(IMAGES / "live.webp", quality=60, **more)


def studio():
    models = Models()
    with (
        tempfile.TemporaryDirectory() as takes,
        closing(Server(models, Settings(), Access(), Limits(), Path(takes))) as server,
        chromium(Path(os.devnull)) as browser,
    ):
        page = browser.new_page(viewport={"width": 1400, "height": 600}, bypass_csp=True)
        page.set_default_timeout(600_000)
        page.add_init_script(PREPARE)
        page.goto(server.urls[0])
        page.get_by_text("Turn a video").wait_for()
        page.evaluate(HIDE_FOLDER)
        page.set_input_files("#file", models.store.path(catalog.DEMO_CLIP))
        page.get_by_role("button", name="Person 1").click()
        page.locator("#position").fill(str(REVIEWED_FRAME))
        page.get_by_text(f"Frame {REVIEWED_FRAME} /").wait_for()
        for _ in range(6):
            page.locator("#scene").press("-")
        page.evaluate("document.activeElement.blur()")
        page.mouse.move(0, 0)
        PIL.Image.open(io.BytesIO(page.screenshot())).save(IMAGES / "studio.webp", quality=82)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["live", "studio"]:
        {"live": live, "studio": studio}[name]()
