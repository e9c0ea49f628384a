"""Files as people really save them."""

from fractions import Fraction
from operator import methodcaller

import av
import cv2
import numpy as np
import PIL.Image
import pillow_heif
import pytest
from pytest import approx

from livemesh.exports.overlay.video import VideoWriter, new_mp4, write_overlay
from livemesh.stream.sources.files import open_source
from livemesh.stream.threads import Stopwatch

from .media import beep_s, pose_gap_m, read_frames, write_video


def overlay_of(video, motion):
    path = video.with_name("overlay.mp4")
    write_overlay(open_source(video), motion, path, Stopwatch())
    return path


def assert_like(motion, base_motion, within_m=0.04):
    assert motion.rows["frame"].tolist() == base_motion.rows["frame"].tolist()
    assert pose_gap_m(motion.rows, base_motion.rows) < within_m
    assert motion.shots[0].camera.vfov_deg == approx(
        base_motion.shots[0].camera.vfov_deg, abs=motion.shots[0].vfov_sd_deg * (0.3 if within_m < 0.05 else 1)
    )


@pytest.mark.parametrize("size_px", [(1280, 720), (321, 181)])
def test_the_overlay_plays_in_the_colours_that_were_drawn(tmp_path, size_px):
    colours = np.array([[250, 20, 10], [20, 200, 40], [10, 30, 240], [0, 0, 0], [255, 255, 255]], np.uint8)
    with new_mp4(tmp_path / "a.mp4") as output:
        video = VideoWriter(output, size_px, 30, 0)
        video.write(cv2.resize(colours[None], size_px, interpolation=cv2.INTER_NEAREST), 0)
        video.finish()
    (shown,) = read_frames(tmp_path / "a.mp4")
    assert abs(shown[50, np.arange(1, 10, 2) * size_px[0] // 10].astype(int) - colours).max() < 6


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_rotation_tag_is_obeyed(run, base_frames, base_motion, tmp_path, quarters):
    stored = [np.rot90(frame, -quarters) for frame in base_frames]
    video = write_video(tmp_path / "a.mov", stored, prepare=lambda stream: stream.set_display_rotation(90 * quarters))
    assert_like(run(video), base_motion)


@pytest.mark.parametrize("quarters", range(4))
def test_a_mirroring_tag_is_obeyed(base_frames, tmp_path, quarters):
    stored = [np.rot90(frame[:, ::-1], -quarters) for frame in base_frames[:2]]
    tag = methodcaller("set_display_rotation", 90 * quarters, hflip=True)
    shown = [frame.image for frame in open_source(write_video(tmp_path / "a.mov", stored, prepare=tag)).frames()]
    assert abs(np.array(shown, int) - base_frames[:2]).mean() < 4


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a b é 中 100% c:d.MP4", "libx264", "yuv444p"),
        ("a.mkv", "libx265", "yuv420p10le"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.webm", "libvpx", "yuv420p"),
        ("a.gif", "gif", "rgb8"),
    ],
)
def test_containers_and_codecs(run, base_frames, base_motion, tmp_path, name, codec, pix_fmt):
    options = {"live": "1"} if name.endswith("webm") else {}  # As browsers record: no duration, no index.
    video = write_video(tmp_path / name, base_frames, codec=codec, pix_fmt=pix_fmt, options=options)
    assert_like(run(video), base_motion, 0.08 if codec == "gif" else 0.04)


def test_pixels_that_are_not_square(run, base_frames, base_motion, tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    video = write_video(tmp_path / "a.mp4", [cv2.resize(frame, (300, 400)) for frame in base_frames], prepare=widen)
    assert_like(run(video), base_motion)


def test_odd_sizes_and_uneven_times_give_an_overlay_that_browsers_play(run, base_frames, tmp_path):
    times_s = 5 + np.cumsum(np.random.default_rng(0).choice([0.02, 0.05], 30))
    video = write_video(tmp_path / "a.mkv", [f[:399, :397] for f in base_frames], times_s, pix_fmt="yuv444p")
    motion = run(video)
    assert motion.frame_time_s == approx(times_s, abs=1e-3)
    assert motion.rows["time_s"] == approx(times_s, abs=1e-3)
    with av.open(overlay_of(video, motion)) as overlay:
        frames = list(overlay.decode(video=0))
        assert (overlay.streams.video[0].codec.name, frames[0].format.name) == ("h264", "yuv420p")
    assert [frame.time for frame in frames] == approx(times_s - times_s[0], abs=1e-3)
    assert abs(frames[0].to_ndarray(format="rgb24")[:40].mean((0, 1)) - base_frames[0][:40].mean((0, 1))).max() < 4


@pytest.mark.parametrize(("name", "rate_hz"), [("a.mp4", 44_100), ("a.mkv", 48_000)], ids=["copied", "encoded"])
def test_sound_is_kept_in_sync(base_frames, base_motion, tmp_path, name, rate_hz):
    video = write_video(tmp_path / name, base_frames, sound_s=0.5)
    overlay = overlay_of(video, base_motion)
    assert beep_s(overlay) == approx(beep_s(video), abs=0.01)
    with av.open(str(overlay)) as container:
        assert container.streams.audio[0].rate == rate_hz


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.jpg", "RGB"), ("a.jpg", "L"), ("a.jpg", "CMYK"), ("a.png", "P"), ("a.png", "RGBA"), ("a.png", "I;16"),
     ("a.webp", "RGB"), ("a.heic", "RGB")],
)  # fmt: skip
def test_pictures(run, base_frames, base_motion, tmp_path, name, mode):
    pillow_heif.register_heif_opener()
    picture = PIL.Image.fromarray(base_frames[0])
    if mode == "I;16":
        picture = PIL.Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 257)
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(tmp_path / name)
    (row,) = run(tmp_path / name).rows
    assert abs(row["box"] - base_motion.rows["box"][0]).max() < 20


def test_exif_orientation_is_obeyed(run, base_frames, base_motion, tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(base_frames[0])).save(tmp_path / "a.jpg", exif=exif)
    (row,) = run(tmp_path / "a.jpg").rows
    assert abs(row["box"] - base_motion.rows["box"][0]).max() < 20


def test_black_first_frames_hold_nobody(run, base_frames, tmp_path):
    motion = run(write_video(tmp_path / "a.mp4", [base_frames[0] * 0] * 5 + base_frames))
    assert motion.rows["frame"].tolist() == list(range(5, 35))


def hidden_for(frames, count):
    """The same scene with the person painted out for a while, halfway."""
    empty = frames[15].copy()
    empty[60:, 110:290] = np.tile(empty[60:, 290:350], (1, 3, 1))
    return frames[:15] + [empty] * count + frames[15:]


@pytest.mark.parametrize(("gap_frames", "ids"), [(15, 1), (150, 2)])
def test_a_short_absence_keeps_the_id_and_a_long_one_does_not(run, base_frames, tmp_path, gap_frames, ids):
    rows = run(write_video(tmp_path / "a.mp4", hidden_for(base_frames, gap_frames))).rows
    assert len(set(rows["track_id"])) == ids
    assert rows["frame"][-1] == 29 + gap_frames


def test_a_cut_starts_a_shot_and_ends_the_tracks(run, base_frames, tmp_path):
    other = [np.concatenate([frame[:100] // 8, frame[100:]])[:, ::-1] for frame in base_frames[15:]]
    motion = run(write_video(tmp_path / "a.mp4", base_frames[:15] + other))
    assert motion.frame_shot.tolist() == motion.rows["track_id"].tolist() == [0] * 15 + [1] * 15


def test_a_change_of_resolution_keeps_id_and_depth(run, base_frames, base_motion, tmp_path):
    halves = base_frames[:15], [cv2.resize(frame, (600, 600)) for frame in base_frames[15:]]
    parts = [write_video(tmp_path / f"{n}.ts", half, (np.arange(15) + 15 * n) / 30) for n, half in enumerate(halves)]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    motion = run(tmp_path / "a.ts")
    assert [shot.camera.size_px for shot in motion.shots] == [(400, 400), (600, 600)]
    assert motion.rows["track_id"].tolist() == [0] * 30
    assert motion.rows["transl"] == approx(base_motion.rows["transl"], abs=0.15)


def test_a_truncated_recording_gives_what_it_holds_and_says_so(run, base_frames, tmp_path):
    video = write_video(tmp_path / "a.mp4", base_frames, options={"movflags": "+faststart"})
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    motion = run(video)
    assert 10 < len(motion.rows) < 30
    assert motion.stopped_early.startswith("the file is")


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_is_brought_to_ordinary_colours(run, base_frames, base_motion, tmp_path, transfer):
    def encoded(frame):
        wide = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
        nits = 203 * (frame / 255) ** 2.4 @ wide.T
        power, scene = (nits / 1e4) ** 0.1593017578125, (nits / 1e3) ** (1 / 1.2)
        pq = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
        hlg = np.where(
            scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log((12 * scene - 0.28466892).clip(0.1)) + 0.55991073
        )
        return np.rint(255 * (pq if transfer == 16 else hlg)).astype(np.uint8)

    def tag(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = transfer, 9

    video = write_video(tmp_path / "a.mov", list(map(encoded, base_frames[:8])), None, "libx265", "yuv420p10le", tag)
    motion = run(video)
    assert pose_gap_m(motion.rows, base_motion.rows[:8]) < 0.06
    (drawn,) = read_frames(overlay_of(video, motion), 0, 1)
    assert abs(drawn[:, :100].astype(int) - base_frames[0][:, :100]).mean() < 7


@pytest.mark.parametrize("rate_hz", [24, 59.94, 120])
def test_times_and_duration_follow_the_frame_rate(run, base_frames, tmp_path, rate_hz):
    video = write_video(tmp_path / "a.mp4", base_frames[:12], np.arange(12) / rate_hz)
    motion = run(video)
    assert motion.rows["time_s"] == approx(np.arange(12) / rate_hz, abs=2e-4)
    assert [frame.time_s for frame in open_source(overlay_of(video, motion)).frames()] == approx(
        motion.frame_time_s, abs=2e-4
    )


def test_4k(run, base_frames, base_motion, tmp_path):
    frames = [np.pad(cv2.resize(frame, (2160, 2160)), ((0, 0), (840, 840), (0, 0))) for frame in base_frames[:3]]
    rows = run(write_video(tmp_path / "a.mp4", frames)).rows
    assert abs((rows["keypoints2d"] - (840, 0)) / 5.4 - base_motion.rows["keypoints2d"][:3]).mean() < 4


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_a_part_keeps_the_file_s_times(base_frames, tmp_path, name):
    def keyframes(stream):
        stream.codec_context.gop_size = 6

    video = write_video(tmp_path / name, base_frames, 2 + np.arange(30) / 30, prepare=keyframes)
    whole, part = list(open_source(video).frames()), list(open_source(video, 0.5, 0.8).frames())
    assert [frame.number for frame in part] == list(range(9))
    assert [frame.time_s for frame in part] == [frame.time_s for frame in whole[15:24]]
    assert (part[0].image == whole[15].image).all()
