import errno
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import PIL.ImageGrab
import psutil
import pytest

from livemesh.cli.bench.live import bench_live
from livemesh.cli.flags import parser
from livemesh.cli.main import main
from livemesh.exports.results import recorder
from livemesh.stream import LivemeshError, Motion, Settings, track
from livemesh.viewers.web.broadcast import Broadcast
from livemesh.viewers.window.handle import Window
from livemesh.viewers.window.process import HEIGHT_PX, PANEL_PX, SCENE_PX

from .conftest import ROOT
from .live import NetworkCamera, printed, running, share_covered, until
from .media import read_frames, write_video
from .test_cli import files_in


@pytest.fixture(scope="module")
def results(base, models):
    return list(track(base, Settings(causal=True, max_people=1), models))


def seconds_kept(folder):
    lines = folder / ".recording/results/journal.jsonl"
    return lines.exists() and max(lines.read_bytes().count(b"\n") - 1, 0)


def test_recording_writes_the_files_of_process_and_replaces_none_unasked(base, tmp_path, capsys):
    command = ["live", str(base), "--view", "none", "--mirror", "--record", str(tmp_path)]
    assert main(command) == 0
    motion = Motion.load(tmp_path / "motion.npz")
    assert files_in(tmp_path) == ["motion.npz", "overlay.mp4", "summary.json"]
    assert len(motion.rows)
    assert motion.mirrored
    assert json.loads((tmp_path / "summary.json").read_text())["frames"] == len(motion)
    assert len(read_frames(tmp_path / "overlay.mp4")) == len(motion)
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main(["live", str(tmp_path / "overlay.mp4"), *command[2:], "--overwrite"]) == 1
    assert "would replace the input" in capsys.readouterr().err


def test_a_killed_recording_is_recovered_with_its_overlay(base, tmp_path, capsys):
    command, recover = ["live", str(base), "--view", "none", "--record", str(tmp_path)], ["recover", str(tmp_path)]
    with running(*command, "--loop", "--mirror"):
        until(lambda: seconds_kept(tmp_path) >= 4, 120)
        assert (main(recover), main([*command, "--overwrite"])) == (1, 1)
        assert capsys.readouterr().err.count("still writing") == 2
    assert main(command) == 1
    assert "livemesh recover" in capsys.readouterr().err
    assert main(recover) == 0
    assert files_in(tmp_path) == ["motion.npz", "overlay.mp4", "summary.json"]
    motion = Motion.load(tmp_path / "motion.npz")
    assert (motion.mirrored, motion.source, "cut off" in motion.stopped_early) == (True, base.name, True)
    assert np.ptp(motion.frame_time_s) > 3
    last = list(motion)[motion.rows["frame"][-1]]
    assert last.camera.project(last.rows["keypoints3d"]) == pytest.approx(last.rows["keypoints2d"], abs=0.1)
    assert len(read_frames(tmp_path / "overlay.mp4")) > len(motion) / 4
    assert main(recover) == 1


def test_a_recording_holds_the_results_whole(results, models, tmp_path):
    recording = recorder.Recorder(tmp_path, "base", models, Settings())
    for result in results:
        recording(result)
    assert recording.finish() == len(results)
    assert (Motion.load(tmp_path / "motion.npz").rows == np.concatenate([result.rows for result in results])).all()


def test_results_that_could_not_be_saved_at_the_end_can_be_recovered(results, models, tmp_path):
    recording = recorder.Recorder(tmp_path, "base", models, Settings())
    (tmp_path / "motion.npz").mkdir()
    for result in results:
        recording(result)
    with pytest.raises(LivemeshError, match="livemesh recover"):
        recording.finish()
    (tmp_path / "motion.npz").rmdir()
    assert main(["recover", str(tmp_path)]) == 0
    shot = Motion.load(tmp_path / "motion.npz").shots[-1]
    assert (shot.camera.K == results[-1].camera.K).all()
    assert shot.T_upright_camera == pytest.approx(results[-1].shot.T_upright_camera)
    assert len(read_frames(tmp_path / "overlay.mp4")) == len(results)


def test_the_motion_is_saved_when_the_overlay_fills_the_disk(results, models, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(recorder.VideoWriter, "write", fail)
    recording = recorder.Recorder(tmp_path, "base", models, Settings())
    for result in results:
        recording(result)
    with pytest.raises(LivemeshError, match="No space left"):
        recording.finish()
    assert files_in(tmp_path) == ["motion.npz", "summary.json"]
    assert len(Motion.load(tmp_path / "motion.npz")) == len(results)


@pytest.mark.parametrize(
    ("failing", "words"),
    [((recorder.Recording, "add"), "recording has stopped"), ((recorder.VideoWriter, "write"), "without the overlay")],
)
def test_a_full_disk_is_said_at_once_in_the_terminal_and_the_viewer(
    base, tmp_path, monkeypatch, capsys, failing, words
):
    """The file loops for ever, so the run ends only because the viewer is told."""
    said, frames = [], itertools.count()

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def show(*_):
        assert next(frames) < 600
        if any(words in status for status in said):
            raise KeyboardInterrupt

    monkeypatch.setattr(*failing, fail)
    monkeypatch.setattr(Broadcast, "say", lambda _, status: said.append(status))
    monkeypatch.setattr(Broadcast, "__call__", show)
    page = ["--view", "web", "--port", "0", "--no-open"]
    assert main(["live", str(base), "--loop", *page, "--record", str(tmp_path)]) == 1
    assert any(words in line and "No space left" in line for line in capsys.readouterr().err.splitlines()[:-1])
    assert words in said[-1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_while_a_stream_is_down_keeps_the_recording_but_not_the_password(base_frames, tmp_path):
    with (
        NetworkCamera("http", base_frames) as camera,
        running("live", camera.url, "--view", "none", "--record", tmp_path) as process,
    ):
        until(lambda: seconds_kept(tmp_path))
        camera.is_up = False
        printed(process, "Reconnecting")
        process.send_signal(signal.SIGINT)
        assert "Recorded" in process.communicate()[0]
    assert process.returncode == 0
    assert Motion.load(tmp_path / "motion.npz").source.startswith("http://127.0.0.1:")
    assert "hunter2" not in (tmp_path / "summary.json").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("wayland", ["", "wayland-0"])
def test_without_an_x_display_the_window_points_to_the_page(base, wayland, monkeypatch, capsys):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("WAYLAND_DISPLAY", wayland)
    assert main(["live", str(base), "--view", "open3d"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "--view web" in line


def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1])]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot listen on 127.0.0.1" in line


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_the_example_client_gets_people_from_the_serve_command(base_frames, tmp_path):
    base = write_video(tmp_path / "a.mp4", (base_frames + base_frames[::-1]) * 2)
    with running("serve", "--port", 0) as server:
        url = printed(server, r"http://127\.0\.0\.1:\d+/")
        client = subprocess.run(
            [sys.executable, ROOT / "examples/send_video.py", base, url], capture_output=True, timeout=90
        )
        assert {c.laddr.ip for c in psutil.Process(server.pid).net_connections("inet")} == {"127.0.0.1"}
        server.terminate()
        assert server.communicate()[0] == ""
    assert b"person 0 is" in client.stdout
    assert client.returncode == server.returncode == 0


def test_the_benchmark_finds_the_people_that_it_sends(capsys, monkeypatch):
    monkeypatch.setattr("livemesh.cli.bench.live.find_chromium", lambda: None)
    bench_live(parser().parse_args(["bench", "live"]), cases=[(2, 1)], seconds=1)
    (row,) = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("2 ")]
    assert float(row[2]) > 1
    assert float(row[5]) >= float(row[4]) > 0


def test_the_floor_is_under_the_feet(results):
    T = results[-1].shot.T_upright_camera
    assert abs((results[-1].people[0].vertices() @ T[1, :3] + T[1, 3]).min()) < 0.15


@pytest.fixture(scope="module")
def screen():
    pytest.importorskip("open3d")
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as xvfb, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISPLAY", f":{xvfb.stdout.readline().strip()}")
        yield
        xvfb.terminate()


def panes():
    """Screenshots of the two windows."""
    whole = np.asarray(PIL.ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))[80 : 80 + HEIGHT_PX]
    return whole[:, 16 : 16 + PANEL_PX], whole[:, 20 + PANEL_PX : 20 + PANEL_PX + SCENE_PX]


def press(key):
    subprocess.run(["xdotool", "mousemove", "1000", "300", "key", key], check=True)


def coloured(image):
    """Where the first person's blue is."""
    red, green, blue = image.astype(int).transpose(2, 0, 1)
    return (blue > 1.3 * red) & (blue > green + 12) & (green > red + 20)


def test_the_window_shows_the_mesh_on_the_person_and_never_holds_up_tracking(screen, results, models, tmp_path):
    events, last = [], results[-1]
    window = Window(lambda: events.append("quit"), lambda: events.append("record"))
    try:
        window.wait_until_open()
        window(last)
        until(lambda: coloured(panes()[1]).sum() > 200 and panes()[0].mean() > 40)
        panel, scene = panes()
        PIL.Image.fromarray(np.hstack([panel, scene])).save(tmp_path / "window.png")
        side = HEIGHT_PX - 56
        picture = panel[:side, (PANEL_PX - side) // 2 :][:, :side]
        bare = np.asarray(PIL.Image.fromarray(last.image).resize((side, side)))
        mesh = coloured(picture) & (abs(picture.astype(int) - bare).max(-1) > 12)
        assert share_covered(bare, mesh, models, tmp_path) > 0.5

        press("Left")
        until(lambda: (coloured(panes()[1]) != coloured(scene)).sum() > 50)
        press("space")
        press("r")
        until(lambda: events == ["record"])
        window(results[5])
        time.sleep(1)
        assert (panes()[0][:300] == panel[:300]).all()

        press("space")
        frozen = psutil.Process(window._process.pid)
        frozen.suspend()
        for result in results * 20:  # Far more than a pipe holds.
            window(result)
        frozen.resume()
        press("q")
        until(lambda: events == ["record", "quit"])
    finally:
        window.close()


def test_bare_live_takes_the_window_and_records_from_its_keyboard(screen, base, tmp_path):
    with running("live", base, "--loop", cwd=tmp_path) as process:
        printed(process, "Tracking base.mp4")
        until(lambda: panes()[0].mean() > 40)
        press("r")
        until(lambda: any(map(seconds_kept, tmp_path.glob("livemesh-*"))))
        press("q")
        assert "Recorded" in process.communicate()[0]
    assert process.returncode == 0
    assert len(Motion.load(next(tmp_path.glob("livemesh-*/motion.npz"))))
