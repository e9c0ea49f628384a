import asyncio
import subprocess
from contextlib import closing

import numpy as np
import pytest

from livemesh.cli.bench.client import connected
from livemesh.viewers.replay import Replay
from livemesh.viewers.window.process import HEIGHT_PX, PANEL_PX

from .live import printed, running, until
from .media import write_video
from .staged import dancers, refilmed
from .test_live_command import coloured, panes, press, screen  # noqa: F401

TIMES_S = np.arange(100) / 10


@pytest.fixture(scope="module")
def result(body, tmp_path_factory):
    """Its camera moves, and each frame of its overlay is twice as bright as its number."""
    folder = tmp_path_factory.mktemp("result")
    refilmed(dancers(body, TIMES_S)).save(folder / "motion.npz")
    write_video(folder / "overlay.mp4", [np.full((360, 640, 3), 2 * n, np.uint8) for n in range(100)], TIMES_S)
    return folder


def test_a_replay_gives_each_frame_with_its_own_picture_in_any_order(body, result):
    replay = Replay(dancers(body, TIMES_S + 3), result / "overlay.mp4")
    with closing(replay.results()) as results:
        for asked, given in (70, 70), (71, 71), (8, 8), (20, 20), (500, 99), (-1, 0):
            replay.show(asked)
            shown = next(results)
            assert (shown.index, shown.image.mean()) == (given, pytest.approx(2 * given, abs=1.5))
        replay.play(True)
        until(lambda: next(results).index > 0)
        replay.close()
        assert list(results) == []


def test_the_window_has_a_timeline_for_keys_and_the_mouse(screen, result):  # noqa: F811
    def frame():
        return panes()[0][60, 10].mean() / 2

    with running("view", result) as process:
        printed(process, "Replaying clip.mp4")
        until(lambda: coloured(panes()[1]).sum() > 200)
        press("period")
        press("5")
        until(lambda: abs(frame() - 49) < 1.5)
        click = "mousemove", 16 + PANEL_PX - 10, 80 + HEIGHT_PX - 40, "click", 1
        subprocess.run(["xdotool", *map(str, click)], check=True)
        until(lambda: abs(frame() - 99) < 1.5)
        press("q")
        assert process.wait(60) == 0


def test_other_clients_steer_the_replay_of_the_page(result):
    async def main(url):
        async with connected(url) as client:
            await client.next("hello")
            client.channel.send('{"type": "seek", "frame": 60}')
            while (message := await client.next("result"))["playing"]:
                pass
            assert message["frame"] == 60

    with running("view", result, "--view", "web", "--port", 0, "--no-open") as process:
        asyncio.run(main(printed(process, r"http://\S+")))
