"""Interruptions, many files, limits, and keeping to ourselves."""

import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from pytest import approx

from livemesh.stream import load
from livemesh.stream.sources.files import open_source

from .media import write_video
from .test_cli import assert_refused, files_in

LIVEMESH = Path(sys.executable).with_name("livemesh")


@pytest.fixture(scope="module")
def long_video(base_frames, tmp_path_factory):
    frames = [frame[::2, ::2] for frame in base_frames + base_frames[::-1]] * 12
    return write_video(tmp_path_factory.mktemp("long") / "long.mp4", frames)


def wait_for_progress(out, process):
    """Until the journal has committed some frames."""
    lines = out / ".unfinished/journal.jsonl"
    while not (lines.exists() and lines.read_bytes().count(b"\n") > 1):
        assert process.poll() is None
        time.sleep(0.01)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_work_and_resumes(livemesh, long_video, tmp_path, number):
    job = "process", long_video, "--out", tmp_path, "--no-overlay"
    with subprocess.Popen([LIVEMESH, *job], stderr=subprocess.PIPE, text=True) as process:
        wait_for_progress(tmp_path, process)
        process.send_signal(number)
        message = process.communicate(timeout=120)[1]
    if number != signal.SIGKILL:
        assert (process.returncode, "stopped after" in message) == (130, True)
        assert 0 < len(load(tmp_path)) < 720
    if number != signal.SIGTERM:
        assert_refused(livemesh(*job), "--resume")
        assert_refused(livemesh(*job, "--resume", "--hands"), "other settings")
        assert livemesh(*job, "--resume").returncode == 0
        rows = load(tmp_path).rows
        assert (rows["frame"].tolist(), set(rows["track_id"])) == (list(range(720)), {0})
        assert files_in(tmp_path) == ["motion.npz", "summary.json"]


def test_a_part_of_a_file(livemesh, base, tmp_path):
    assert livemesh("process", base, "--out", tmp_path, "--start", "0:00.2", "--end", 0.7).returncode == 0
    assert load(tmp_path).frame_time_s == approx(np.arange(6, 21) / 30, abs=1e-3)
    assert len(list(open_source(tmp_path / "overlay.mp4").frames())) == 15
    assert_refused(livemesh("process", base, "--out", tmp_path / "b", "--start", 9), "no frame in that part")


@pytest.fixture
def folder(base, base_frames, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(base, tmp_path / "in/a.MP4")
    PIL.Image.fromarray(base_frames[0]).save(tmp_path / "in/a.jpg")
    PIL.Image.fromarray(base_frames[9]).save(tmp_path / "in/b.png")
    (tmp_path / "in/broken.mov").write_text("no")
    (tmp_path / "in/notes.txt").write_text("not media")
    return tmp_path / "in"


def test_a_folder_goes_on_past_a_bad_file_and_skips_what_is_done(livemesh, folder, tmp_path):
    first = livemesh("process", folder, "--out", tmp_path / "out")
    assert (first.returncode, "3 done, 1 failed" in first.stdout or "1 failed, 3 done" in first.stdout) == (1, True)
    assert "broken.mov is not a video" in first.stdout
    assert {path.parent.name for path in tmp_path.glob("out/*/motion.npz")} == {"a.MP4", "a.jpg", "b"}
    (folder / "broken.mov").unlink()
    second = livemesh("process", folder, "--out", tmp_path / "out")
    assert (second.returncode, "3 skipped" in second.stdout) == (0, True)


CLUSTER = """
import os, pathlib, subprocess, sys, time, psutil, ray
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
video, out = map(pathlib.Path, sys.argv[2:])
cluster = ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8)
address = cluster.address_info["gcs_address"]
job = subprocess.Popen([sys.argv[1], "process", video, "--out", out, "--no-overlay", "--ray", address])
lines = out / video.stem / ".unfinished/journal.jsonl"
while job.poll() is None and not (lines.exists() and lines.read_bytes().count(b"\\n") > 1):
    time.sleep(0.01)
(worker,) = [child for child in psutil.Process().children(True) if "_on_worker" in " ".join(child.cmdline())]
worker.kill()
sys.exit(job.wait(200))
"""


def test_a_ray_cluster_finishes_a_file_whose_worker_was_killed(long_video, tmp_path):
    """In a network namespace of its own, since Ray listens on every interface."""
    pytest.importorskip("ray", reason="needs the `cluster` extra")
    isolated = ["unshare", "--net", "--map-root-user"]
    if not shutil.which("unshare") or not shutil.which("ip") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs network namespaces and iproute2")
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    command = [*isolated, sys.executable, "-c", CLUSTER, LIVEMESH, long_video, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert (result.returncode, "1 done" in result.stdout) == (0, True), result.stderr
    assert load(tmp_path / "long").rows["frame"].tolist() == list(range(720))


def huge_png(side):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(100))) + chunk(b"IEND", b"")


def test_what_is_past_a_limit_is_refused_in_little_memory(livemesh, base, tmp_path):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)

    (tmp_path / "a.png").write_bytes(huge_png(12_000))
    (tmp_path / "b.png").write_bytes(huge_png(90_000))
    (tmp_path / "c.y4m").write_bytes(b"YUV4MPEG2 W12000 H12000 F30:1\nFRAME\n")
    with (tmp_path / "lens.yaml").open("wb") as sparse:
        sparse.truncate(10**10)
    for arguments, cause in (
        *(([tmp_path / name], "over the limit") for name in ("a.png", "b.png", "c.y4m")),
        ([base, "--intrinsics", tmp_path / "lens.yaml"], "too large"),
        ([base, "--max-people", 10**6], "from 1 to 200"),
    ):
        assert_refused(livemesh("process", *arguments, "--out", tmp_path / "out", preexec_fn=capped), cause)


def test_a_full_disk_is_named_and_leaves_no_half_file(livemesh, base, tmp_path):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (120_000,) * 2)

    assert_refused(livemesh("process", base, "--out", tmp_path, preexec_fn=small_files), "File too large")
    assert files_in(tmp_path) == [".unfinished", "motion.npz", "summary.json"]
    assert json.loads((tmp_path / "summary.json").read_text())["frames"] == len(load(tmp_path)) == 30


def test_with_the_models_cached_nothing_opens_a_connection(models, base, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=socket,openat", "--output", tmp_path / "trace"]
    job = [LIVEMESH, "process", base, "--out", tmp_path / "out", "--hands", "--export", "glb,report"]
    subprocess.run([*trace, *job], check=True, capture_output=True)
    calls = (tmp_path / "trace").read_text().splitlines()
    assert any("base.mp4" in call for call in calls)
    assert [call for call in calls if "AF_INET" in call] == []
