"""Footage with flashes and fades, odd clocks, missing ends and several streams."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import PIL.Image
import pytest
from pytest import approx

from livemesh.exports.overlay.video import write_overlay
from livemesh.scene.region import Region, pixels_of
from livemesh.stream import LivemeshError, LivemeshWarning, capture
from livemesh.stream.sources.colour import hdr
from livemesh.stream.sources.files import open_source
from livemesh.stream.threads import Stopwatch
from livemesh.trackers.camera.cuts import CutFinder

from .media import write_sound, write_video


@pytest.fixture
def small(base_frames):
    return [frame[::4, ::4].copy() for frame in base_frames]


def times_of(source):
    return np.array([frame.time_s for frame in source.frames()])


@pytest.mark.parametrize(("kind", "causal"), [("white", False), ("white", True), ("damaged", False)])
def test_one_bad_frame_keeps_the_id_and_the_shot(run, base_frames, tmp_path, kind, causal):
    bad = base_frames[8] * 0 + 255 if kind == "white" else base_frames[8][::-1, :, ::-1]
    motion = run(write_video(tmp_path / "a.mp4", [*base_frames[:8], bad, *base_frames[9:16]]), causal=causal)
    assert sum(shot.after_cut for shot in motion.shots) == 1
    assert set(motion.rows["track_id"][motion.rows["frame"] != 8]) == {0}


@pytest.mark.parametrize("length", [6, 18, 60])
def test_a_cross_fade_is_one_cut(small, length):
    shares = ((np.arange(length + 40) - 20) / length).clip(0, 1)
    shown = [small[n // 4] for n in range(len(shares))]
    finder = CutFinder()
    mixed = [(frame * (1 - t) + frame[::-1] * t).astype(np.uint8) for frame, t in zip(shown, shares, strict=True)]
    (cut,) = [n for n, frame in enumerate(mixed) if finder.is_cut(frame)]
    assert 0.4 < shares[cut] <= 1


@pytest.mark.parametrize("second_start_s", [0, 500])
def test_time_runs_on_through_joined_streams(small, tmp_path, second_start_s):
    starts_s = 0, second_start_s
    parts = [write_video(tmp_path / f"{n}.ts", small, start + np.arange(30) / 30) for n, start in enumerate(starts_s)]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert np.diff(times_of(open_source(tmp_path / "a.ts"))) == approx(np.full(59, 1 / 30), abs=1e-3)


def test_a_pause_in_a_file_that_cannot_be_joined_is_kept(small, tmp_path):
    times_s = np.array([0, 0.1, 5, 5.1])
    assert times_of(open_source(write_video(tmp_path / "a.mkv", small[:4], times_s))) == approx(times_s)


def test_sound_stays_in_step_through_a_join_that_changes_its_channels_and_rate(run, small, tmp_path):
    for name, sound in (("0.ts", (0.8, 44_100, "mono")), ("1.ts", (0.5, 48_000, "stereo"))):

        def add_sound(stream, sound=sound):
            write_sound(stream.container, 1, *sound)

        write_video(tmp_path / name, small, prepare=add_sound)
    video = tmp_path / "a.ts"
    video.write_bytes((tmp_path / "0.ts").read_bytes() + (tmp_path / "1.ts").read_bytes())
    write_overlay(open_source(video), run(video), tmp_path / "overlay.mp4", Stopwatch())
    with av.open(tmp_path / "overlay.mp4") as overlay:
        loud_s = np.array([frame.time for frame in overlay.decode(audio=0) if abs(frame.to_ndarray()).max() > 0.15])
    assert (loud_s[0], loud_s[loud_s > 1.2][0], loud_s[-1]) == approx((0.8, 1.5, 2), abs=0.06)


def tagged(path, frames, rate_hz, shot_hz):
    def tag(stream):
        stream.container.metadata["com.android.capture.fps"] = f"{shot_hz:.6f}"

    times_s = np.arange(len(frames)) / rate_hz
    return write_video(path, frames, times_s, prepare=tag, options={"movflags": "use_metadata_tags"})


def test_slow_motion_gets_the_times_of_its_tag(run, small, tmp_path):
    with pytest.warns(LivemeshWarning, match="shot at 120"):
        assert run(tagged(tmp_path / "a.mp4", small[:6], 30, 120)).frame_time_s == approx(np.arange(6) / 120)
    assert open_source(tagged(tmp_path / "dim.mp4", small[:6], 20, 30)).capture_fps is None


def test_a_bare_stream_s_rate_is_given_or_called_a_guess(models, small, tmp_path):
    video = write_video(tmp_path / "a.mjpeg", small[:4], codec="mjpeg", pix_fmt="yuvj420p")
    with pytest.warns(LivemeshWarning, match="25 frames a second is a guess; give --fps"):
        assert capture(video, None, models).frame_time_s == approx(np.arange(4) / 25)
    assert capture(video, None, models, fps=60).frame_time_s == approx(np.arange(4) / 60)
    assert not open_source(write_video(tmp_path / "a.h264", small[:4])).is_rate_guessed


def test_fps_is_not_ignored_for_a_file_with_times(models, base):
    with pytest.raises(LivemeshError, match="capture_fps"):
        capture(base, None, models, fps=240)


def test_numbered_pictures_are_in_numeric_order(tmp_path):
    for n in range(12):
        PIL.Image.new("L", (8, 8), n).save(tmp_path / f"take 3_{n}.png")
    (tmp_path / "take 3_5.png").write_bytes(b"")
    source = open_source(tmp_path, fps=10)
    assert [(f.image[0, 0, 0], f.time_s) for f in source.frames()] == [(n, n / 10) for n in range(12) if n != 5]
    assert "take 3_5.png" in source.damage
    PIL.Image.new("L", (8, 8)).save(tmp_path / "depth_0.png")
    with pytest.raises(LivemeshError, match="several series"):
        open_source(tmp_path, fps=10)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.flv", "libx264")])
def test_half_a_file_says_so_and_a_whole_one_does_not(small, tmp_path, name, codec):
    video = write_video(tmp_path / name, small, codec=codec)
    for is_cut_short in (False, True):
        source = open_source(video)
        assert (len(times_of(source)) < 30, source.damage.startswith("the file is")) == (is_cut_short, is_cut_short)
        video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])


def test_sound_that_outlasts_the_picture_is_no_damage(small, tmp_path):
    source = open_source(write_video(tmp_path / "a.mkv", small, prepare=lambda it: write_sound(it.container, 3, 0)))
    assert (len(times_of(source)), source.damage) == (30, "")


def test_the_default_video_stream_is_used(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [container.add_stream("mpeg4", 30, width=side, height=side) for side in (32, 64)]
        streams[1].disposition = av.stream.Disposition.default
        for stream in streams:
            frame = av.VideoFrame(stream.width, stream.height, "yuv420p")
            frame.pts, frame.time_base = 0, Fraction(1, 30)
            container.mux([*stream.encode(frame), *stream.encode(None)])
    assert [frame.size_px for frame in open_source(tmp_path / "a.mkv").frames()] == [(64, 64)]


def test_an_animated_webp_gives_every_frame(run, small, tmp_path):
    first, *others = map(PIL.Image.fromarray, small[:4])
    first.save(tmp_path / "a.webp", save_all=True, append_images=others, duration=[40, 80, 40, 40])
    motion = run(tmp_path / "a.webp")
    write_overlay(open_source(tmp_path / "a.webp"), motion, tmp_path / "overlay.mp4", Stopwatch())
    assert motion.frame_time_s == approx([0, 0.04, 0.12, 0.16]) == times_of(open_source(tmp_path / "overlay.mp4"))


def test_bright_hlg_keeps_its_highlights():
    greys = np.arange(256, dtype=np.uint8)[None, :, None].repeat(3, 2)
    levels = hdr.to_standard_range(greys, hdr.HLG)[0, :, 0].astype(int)
    assert levels.max() < 252
    assert np.diff(levels[190::8]).min() >= 3  # From reference white up.


def test_clutter_at_the_edge_is_nobody(shared, models):
    frames = open_source(shared / "wild/overhead_hlg/video.mp4", 0, 10).frames()
    motion = capture((frame.image for frame in frames if frame.number % 4 == 0), None, models, fps=7.5)
    assert set(motion.rows["track_id"]) == {0}


@pytest.mark.parametrize(("kind", "value"), [(1, b"26.00mm"), (1, b"26"), (21, (26).to_bytes(4))])
def test_an_iphone_s_focal_length_is_read_from_its_track(small, tmp_path, kind, value):
    def box(name, content):
        return struct.pack(">I4s", 8 + len(content), name) + content

    names = b"com.apple.quicktime.camera.lens_model", b"com.apple.quicktime.camera.focal_length.35mm_equivalent"
    keys = box(b"keys", struct.pack(">II", 0, 2) + b"".join(box(b"mdta", name) for name in names))
    items = box(b"ilst", box((2).to_bytes(4), box(b"data", struct.pack(">II", kind, 0) + value)))
    meta = box(b"meta", box(b"hdlr", bytes(8) + b"mdta" + bytes(14)) + keys + items)
    movie = bytearray(write_video(tmp_path / "a.mov", small[:2]).read_bytes())
    for name in (b"moov", b"trak"):  # The first is at the file's end, so no picture moves.
        start = movie.rindex(name) - 4
        (size,) = struct.unpack_from(">I", movie, start)
        struct.pack_into(">I", movie, start, size + len(meta))
    (tmp_path / "a.mov").write_bytes(movie[: start + size] + meta + movie[start + size :])
    assert open_source(tmp_path / "a.mov").stated_lens.focal_per_long_side == approx(0.81, abs=0.01)


@pytest.mark.parametrize(
    ("layout", "tags", "turn_deg", "aspect"),
    [
        ("yuv420p", {}, 0, 1),
        ("yuv420p", {"colorspace": 1}, 90, 1),
        ("yuvj422p", {}, 180, 2),
        ("yuv444p", {"color_range": 2}, 270, 1),
        ("yuv420p10le", {"colorspace": 9, "color_trc": hdr.HLG}, 90, 1),
    ],
)
@pytest.mark.parametrize("flipped", [False, True])
def test_a_frame_s_planes_give_what_its_whole_image_would(
    base_frames, tmp_path, layout, tags, turn_deg, aspect, flipped
):
    def prepare(stream):
        stream.set_display_rotation(turn_deg, hflip=flipped)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        for tag, value in tags.items():
            setattr(stream.codec_context, tag, value)

    picture = cv2.GaussianBlur(base_frames[0][:300], (0, 0), 2) ** 2.0 / 255 * (1, 0.8, 0.4) + (0, 0, 90)
    video = write_video(tmp_path / "a.mp4", [picture.astype(np.uint8)], pix_fmt=layout, prepare=prepare)
    (frame,) = open_source(video).frames()
    rows, columns = np.random.default_rng(0).integers(frame.shape[:2], size=(200, 2)).T
    assert frame.pixels is frame and frame.shape == frame.image.shape
    assert abs(frame[rows, columns] - frame.image[rows, columns].astype(int)).mean() < 3
    assert np.corrcoef(frame.grey.ravel(), frame.image.mean(2).ravel())[0, 1] > 0.98
    for extend_edges in False, True:
        crops = (Region(90, 120, 300, 0.4).crop(each, 64, extend_edges=extend_edges) for each in (frame, frame.image))
        assert abs(np.subtract(*map(pixels_of, crops), dtype=int)).mean() < 3
