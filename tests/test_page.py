# ruff: noqa: F811

import base64
import copy
import io
import json
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from livemesh.exports.overlay.draw import draw_people
from livemesh.scene.mannequin import mannequin_of
from livemesh.stream import Camera, Settings
from livemesh.viewers.web.access import Access
from livemesh.viewers.web.links import RtcLink, SocketLink
from livemesh.viewers.web.messages import result_message

from .browser import DESKTOP, NEEDS_CHROMIUM, PHONE, browser, expect, visit  # noqa: F401
from .live import printed, running, server_for, share_covered, slowed
from .media import write_video
from .staged import staged

pytestmark = NEEDS_CHROMIUM

FREEZE_ON_SOMEBODY = """async () => {
  const { Display } = await import("./draw/display.js");
  let seen = 0;
  await new Promise((resolve, reject) => {
    setTimeout(reject, 90000, "nobody was drawn");
    document.addEventListener("livemesh:drawn", ({ detail }) => {
      seen = detail.result.people.length === 1 ? seen + 1 : 0;
      if (seen < 6) return;
      Display.prototype.show = Display.prototype.preview = () => {};
      resolve();
    });
  });
}"""


def mesh_on_person(page, models, folder):
    """The best of up to three frames, since one may catch the mesh coasting over a frame that was missed."""
    for attempt in range(3):
        if attempt:
            page.reload()
        if (share := overlap_in_one_frame(page, models, folder)) > 0.55:
            break
    return share


def overlap_in_one_frame(page, models, folder):
    page.evaluate(FREEZE_ON_SOMEBODY)
    page.screenshot(path=folder / "page.png")

    def picture(*hidden):
        for name in hidden:
            page.evaluate("id => document.getElementById(id).style.visibility = 'hidden'", name)
        return np.asarray(PIL.Image.open(io.BytesIO(page.locator("#frame").screenshot())).convert("RGB"))

    drawn, bare = picture("labels", "notice"), picture("overlay")
    return share_covered(bare, (drawn != bare).any(-1), models, folder)


@pytest.mark.parametrize(
    ("screen", "fragment", "link", "mirror"),
    [(DESKTOP, "", RtcLink, False), (PHONE, "#transport=websocket", SocketLink, True)],
    ids=["desktop", "phone"],
)
def test_the_mesh_lies_on_the_person_in_its_own_frame(visit, models, tmp_path, screen, fragment, link, mirror):
    # With results this late, the person has walked out from under a mesh that is drawn on any newer frame.
    with server_for(slowed(models, 0.2), Settings(mirror=mirror)) as server:
        page = visit(server.urls[0] + fragment, **screen)
        assert mesh_on_person(page, models, tmp_path) > 0.55
        assert {type(visit._link) for visit, _ in server.routes.visits.values()} == {link}
        expect(page.locator("#people")).to_contain_text("m away")
        expect(page.locator("#delay")).to_contain_text("ms")
        assert page.evaluate("document.documentElement.scrollWidth") == screen["viewport"]["width"]


@pytest.mark.parametrize("fragment", ["", "#transport=websocket"])
def test_a_watcher_sees_the_mesh_on_the_person(visit, models, base_frames, tmp_path, fragment):
    clip = write_video(tmp_path / "<b>&clip.mp4", base_frames + base_frames[::-1])
    with running("live", clip, "--loop", "--view", "web", "--port", 0) as process:
        page = visit(printed(process, r"http://\S+") + fragment, permissions=())
        assert mesh_on_person(page, models, tmp_path) > 0.55
        expect(page.locator("#title")).to_have_text(clip.name)
        process.terminate()
        expect(page.locator("#notice")).to_contain_text("The server has stopped")


@pytest.mark.parametrize("like_smpl", [False, True])
def test_the_browser_skins_as_python_does(visit, models, body, like_smpl):
    random = np.random.default_rng(0)
    if like_smpl:  # Fewer joints, more of them to a vertex, and pose correctives.
        count = len(body.template)
        body = replace(
            body,
            parents=body.parents[:24],
            rest_joints=body.rest_joints[:, :24],
            skin_joints=random.integers(0, 24, (count, 6), np.int32),
            skin_weights=random.dirichlet(np.ones(6), count).astype(np.float32),
            pose_dirs=random.normal(0, 0.002, (207, count, 3)).astype(np.float32),
        )
    person = {"pose": random.normal(0, 0.6, (len(body.parents), 3)), "betas": random.normal(size=body.beta_count)}
    person["transl"] = np.array([1.0, -0.5, 9])
    person["expression"] = random.random(52)
    other = copy.copy(models)
    other.engine = copy.copy(models.engine)
    other.engine.body = body
    with server_for(other) as server:
        skinned = visit(server.urls[0], permissions=()).evaluate(
            """async (person) => {
              const [{ Body }, { Renderer }] = [await import("./draw/body.js"), await import("./draw/render.js")];
              const body = new Body(await (await fetch("api/mannequin")).arrayBuffer());
              const renderer = new Renderer(document.getElementById("overlay").cloneNode(), body);
              const posed = renderer.skinned({ ...body.pose(person), colour: [0, 0, 0], joint_colour: [0, 0, 0] });
              return btoa(Array.from(new Uint8Array(posed.buffer), (byte) => String.fromCharCode(byte)).join(""));
            }""",
            {name: values.round(5).tolist() for name, values in person.items()},
        )
    vertices = np.frombuffer(base64.b64decode(skinned), np.float32).reshape(-1, 3)
    worst_m = np.linalg.norm(vertices - mannequin_of(body).vertices(**person), axis=1).max()
    assert worst_m < 1e-3


@pytest.mark.parametrize("model", ["opencv", "fisheye"])
def test_the_browser_projects_as_python_does(visit, models, body, model):
    (result,) = staged(body, np.zeros(1), {0: ([0], np.zeros((1, 52, 3)), np.array([1.3, 0.9, -1.6]))})
    camera = Camera(Camera.from_vfov(75, (640, 360)).K, (640, 360), np.array([-0.1, 0.03, 0.01, -0.005, 0]), model)
    result = replace(result, shot=replace(result.shot, camera=camera))
    draw_people(expected := np.zeros((360, 640, 3), np.uint8), result)
    with server_for(models) as server:
        png = visit(server.urls[0], permissions=()).evaluate(
            """async (result) => {
              const [{ Body }, { Display }] = [await import("./draw/body.js"), await import("./draw/display.js")];
              const display = new Display(new Body(await (await fetch("api/mannequin")).arrayBuffer()));
              const overlay = document.getElementById("overlay");
              for (const [side, value] of Object.entries({ clientWidth: 640, clientHeight: 360 }))
                Object.defineProperty(overlay, side, { value });
              display.show(result, null, false);
              return overlay.toDataURL().split(",")[1];
            }""",
            json.loads(json.dumps(result_message(result, None))),
        )
    drawn = np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(png))))[..., 3] > 0
    assert (drawn & expected.any(-1)).sum() / (drawn | expected.any(-1)).sum() > 0.85


def test_a_mesh_is_drawn_however_late_its_result_is(visit, models):
    with server_for(slowed(models, 1.5)) as server:
        page = visit(server.urls[0] + "#transport=websocket")
        expect(page.locator("#people")).to_contain_text("m away")


def test_the_keyboard_mirrors_and_a_lost_server_is_found_again(visit, models):
    with server_for(models, silence_s=60) as server:
        page = visit(server.urls[0])
        mirror = page.get_by_role("switch", name="Mirror")
        expect(page.locator("#people li")).not_to_have_count(0)
        expect(mirror).to_be_checked()
        page.keyboard.press("m")
        expect(mirror).not_to_be_checked()
        mirror.click()
        page.keyboard.press("Space")
        expect(mirror).to_be_checked()
        server.close("")
        expect(page.locator("#notice")).to_contain_text("The connection was lost")
        expect(page.locator("#rate")).to_have_text("\N{EN DASH}")
    with server_for(models, access=Access(port=server.port)):
        expect(page.locator("#people li")).not_to_have_count(0)


def test_without_the_camera_it_says_why(visit, models):
    with server_for(models) as server:
        page = visit(server.urls[0], permissions=())
        page.get_by_role("button", name="Start the camera").click()
        expect(page.locator("#notice")).to_contain_text("The camera is blocked")


def test_over_plain_http_it_explains_and_https_works_even_without_webrtc(visit, models):
    never_connects = "RTCPeerConnection.prototype.setRemoteDescription = async () => {}"
    access = Access(host="127.0.0.2")
    with server_for(models, access=access, sessions=1) as server:
        page = visit(f"http://phone.test:{server.port}/#token={access.token}", before=never_connects, **PHONE)
        expect(page.locator("#notice")).to_contain_text("camera only on HTTPS")
        page.get_by_role("button", name="Switch to HTTPS").click()
        expect(page.locator("#people li")).not_to_have_count(0)
        assert page.url.startswith("https://")
        expect(page.locator("#kept")).to_contain_text("keeps each take for 24 hours")
    with server_for(models, access=Access(host="127.0.0.2", port=server.port)) as restarted:
        expect(page.locator("#notice")).to_contain_text("The token is missing or old")
        page.goto(restarted.urls[0].replace("127.0.0.2", "phone.test"))
        expect(page.locator("#people li")).not_to_have_count(0)
