"""Make docs/images/live.webp: the page, showing the demo's clip as the live pipeline tracks it.

The page is stepped a frame at a time, so that the picture does not depend on this machine's speed. Its figures for rate
and delay would mean nothing, and are hidden. Needs Playwright and Chromium.
"""

import io
import itertools
import os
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

OUT = Path(__file__).parent.parent / "docs/images/live.webp"
FIRST, LAST, STEP = 52, 164, 2
SIZE_PX = 880, 440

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


def main():
    models, settings, pictures = Models(), Settings(causal=True), []
    with (
        tempfile.TemporaryDirectory() as takes,
        closing(Broadcast(catalog.DEMO_CLIP.name)) as broadcast,
        closing(Server(models, settings, Access(), Limits(silence_s=600), Path(takes), broadcast)) as server,
        closing(track(models.store.path(catalog.DEMO_CLIP), settings, models)) as results,
        chromium(Path(os.devnull)) as browser,
    ):
        page = browser.new_page(viewport={"width": 1100, "height": 550}, bypass_csp=True)
        page.add_init_script(PREPARE)
        page.goto(f"{server.urls[0]}#transport=websocket")
        page.get_by_text("Waiting for the first frame").wait_for()
        page.evaluate(HIDE_FIGURES)
        for result in itertools.islice(results, FIRST, LAST, STEP):
            broadcast(result)
            page.wait_for_function("frame => drawn.frame === frame", arg=result.index)
            pictures.append(PIL.Image.open(io.BytesIO(page.screenshot())).resize(SIZE_PX, PIL.Image.LANCZOS))
    pictures[0].save(OUT, save_all=True, append_images=pictures[1:], duration=1000 * STEP // 30, quality=60)
    print(f"{OUT}: {OUT.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
