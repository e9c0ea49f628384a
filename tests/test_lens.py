import json

import av
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from PIL.ExifTags import IFD, Base
from pytest import approx

from livemesh.engines.vision.lines import align
from livemesh.scene.camera import Camera
from livemesh.scene.rotations import rotvec_to_matrix
from livemesh.stream.sources.metadata import video_lens
from livemesh.trackers.camera.lens import LOG_SCALES, LensEvidence, prior_camera

from .media import read_frames, write_video
from .test_geometry import rngs

SIZE_PX = 960, 540


def tilted_camera(rng):
    R_camera_level = rotvec_to_matrix(np.array([rng.uniform(0.25, 0.5), 0, rng.normal(0, 0.03)]))
    return Camera.from_vfov(rng.uniform(28, 65), SIZE_PX), R_camera_level


@given(rngs)
@settings(max_examples=10)
def test_lines_at_right_angles_give_the_lens_and_the_vertical(rng):
    camera, R_camera_level = tilted_camera(rng)
    axes = R_camera_level @ rotvec_to_matrix(np.array([0, rng.uniform(0.4, 1.1), 0]))
    directions = np.concatenate([axes.T.repeat(40, 0), rng.normal(size=(80, 3))])
    starts = camera.rays(rng.uniform(0, SIZE_PX, (200, 2))) * 5
    ends = camera.project(np.stack([starts, starts + 0.4 * directions], 1)) + rng.normal(0, 0.2, (200, 2, 2))
    segments = rng.permutation(np.column_stack([ends.reshape(-1, 4), np.full(200, 0.01)]))
    evidence = LensEvidence(False, lines=[align(segments, prior_camera(SIZE_PX), np.exp(LOG_SCALES)).log_likelihood])
    assert evidence.shot(SIZE_PX).camera.vfov_deg == approx(camera.vfov_deg, abs=2)
    assert align(segments, camera, np.ones(1)).up_camera[0] == approx(-R_camera_level[:, 1], abs=0.01)


@pytest.mark.parametrize("down_deg", [-20, 38, 50])
def test_floorboards_are_not_taken_for_the_vertical(down_deg):
    rng, camera = np.random.default_rng(0), Camera.from_vfov(40, SIZE_PX)
    axes = rotvec_to_matrix(np.radians([down_deg, 0, 0]))
    directions = axes.T.repeat([30, 6, 160], 0)
    starts = camera.rays(rng.uniform(0, SIZE_PX, (len(directions), 2))) * 5
    ends = camera.project(np.stack([starts, starts + 0.4 * directions], 1)).reshape(-1, 4)
    segments = rng.permutation(np.column_stack([ends + rng.normal(0, 0.2, ends.shape), np.full(len(ends), 0.01)]))
    assert align(segments, camera, np.ones(1)).up_camera[0] == approx(-axes[:, 1], abs=0.02)


@given(rngs)
@settings(max_examples=10)
def test_walkers_give_the_lens(body, rng):
    camera, R_camera_level = tilted_camera(rng)
    rays = camera.rays(rng.uniform((50, 250), (910, 520), (200, 2))) @ R_camera_level
    standing = (body.landmark_regressor @ body.template - (0, body.template[:, 1].min(), 0)) * (1, -1, -1)
    ids = np.arange(200) % 8
    people = standing * rng.normal(1, 0.05, 8)[ids, None, None] + (6 * rays / rays[:, 1:2])[:, None]
    landmarks = np.ones((200, 33, 10))
    landmarks[..., :2] = camera.project((people + rng.normal(0, 0.02, people.shape)) @ R_camera_level.T)
    evidence = LensEvidence(False)
    evidence.add_people(landmarks, ids, SIZE_PX)
    assert evidence.shot(SIZE_PX).camera.vfov_deg == approx(camera.vfov_deg, rel=0.12)


def test_a_blank_wall_gets_the_prior_marked_as_a_guess(run, tmp_path):
    wall = np.random.default_rng(0).integers(178, 182, (10, 360, 640, 3), np.uint8)
    (shot,) = run(write_video(tmp_path / "wall.mp4", wall)).shots
    assert (shot.lens_source, shot.T_world_camera) == ("prior", None)
    assert shot.camera.vfov_deg == approx(43, abs=1)
    assert shot.vfov_sd_deg > 5


@pytest.mark.parametrize(
    ("size", "source"), [((400, 300), "metadata"), ((300, 400), "metadata"), ((400, 170), "estimate")]
)
def test_exif_is_used_unless_the_picture_was_cropped(run, base_frames, tmp_path, size, source):
    exif = PIL.Image.Exif()
    exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = 26
    PIL.Image.fromarray(base_frames[0][: size[1], : size[0]]).save(tmp_path / "a.jpg", exif=exif)
    (shot,) = run(tmp_path / "a.jpg").shots
    assert shot.lens_source == source
    assert (shot.camera.K[0, 0] == approx(26 * 500 / 43.267)) == (source == "metadata")
    assert run(tmp_path / "a.jpg", fov_deg=20).shots[0].lens_source == "fov"


def test_quicktime_s_equivalent_focal_length_is_used(run, base, tmp_path):
    key = "com.apple.quicktime.camera.focal_length.35mm_equivalent"
    with av.open(base) as old, av.open(tmp_path / "a.mov", "w", options={"movflags": "use_metadata_tags"}) as new:
        new.metadata[key], stream = "26", new.add_stream_from_template(old.streams.video[0])
        for packet in (packet for packet in old.demux() if packet.size):
            packet.stream = stream
            new.mux(packet)
    (shot,) = run(tmp_path / "a.mov").shots
    assert (shot.lens_source, shot.camera.vfov_deg) == ("metadata", approx(63, abs=1))
    assert video_lens({key: "0"}) is video_lens({key: "wide"}) is None


def test_the_lens_is_estimated_again_after_a_cut(run, shared, tmp_path):
    clips = [shared / "clips" / name for name in ("balance_cam3", "lab_walk")]
    frames = [frame for clip in clips for frame in read_frames(clip / "video.mp4", 0, 10, (540, 960))]
    shots = run(write_video(tmp_path / "a.mp4", frames)).shots
    true_deg = [json.loads((clip / "truth.json").read_text())["vfov_deg"] for clip in clips]
    assert [shot.camera.vfov_deg for shot in shots] == approx(true_deg, abs=4)


def test_edges_that_fit_ever_better_as_the_lens_grows_do_not_make_it_a_telescope():
    endless, bounded = (LensEvidence(False, lines=[-30 * (LOG_SCALES - peak) ** 2]) for peak in (2.5, 1.2))
    assert endless.shot(SIZE_PX).camera.vfov_deg > 35
    assert bounded.shot(SIZE_PX).camera.vfov_deg < 20
