"""The page's main path in Firefox. Playwright drives only its own build of that, so this speaks WebDriver BiDi."""

import asyncio
import base64
import itertools
import json
import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import aiohttp
import pytest

from .live import printed, server_for
from .media import write_video

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not (FIREFOX and shutil.which("Xvfb")), reason="needs Firefox, and Xvfb for its WebGL"),
]

PREFERENCES = {
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    "media.peerconnection.ice.loopback": True,
    "media.navigator.video.default_fps": 10,
    "webgl.force-enabled": True,
}
HELPERS = """
  const $ = (id) => document.getElementById(id);
  const until = async (condition) => {
    for (const end = Date.now() + 90000; !condition(); await new Promise((resolve) => setTimeout(resolve, 50))) {
      if (Date.now() > end) throw new Error(`waited in vain for ${condition}: ${document.body.innerText}`);
    }
  };
  const isReviewing = (name) => $("title").textContent === name && $("transport").offsetParent;
"""


@pytest.fixture
def address(tmp_path):
    """That of a running Firefox's remote control."""
    (profile := tmp_path / "profile").mkdir()
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-screen", "0", "1000x700x24", "-nolisten", "tcp"], **pipes) as x:
        display = printed(x, r"^\d+$")
        environment = os.environ | {"DISPLAY": f":{display}", "HOME": str(tmp_path)}
        command = [FIREFOX, "--profile", profile, "--no-remote", "--remote-debugging-port", "0", "about:blank"]
        with subprocess.Popen(command, env=environment, **pipes) as firefox:
            try:
                yield printed(firefox, r"ws://\S+")
            finally:
                firefox.terminate()
        x.terminate()


@asynccontextmanager
async def tab_of(address):
    """Gives functions that open an address, run the body of an async function in the page, and hide its tab."""
    numbers = itertools.count()

    async def send(method, **params):
        await socket.send_json({"id": next(numbers), "method": method, "params": params})
        answer = await socket.receive_json(timeout=180)
        assert answer["type"] == "success", answer
        return answer["result"]

    async def go_to(url):
        await send("browsingContext.navigate", context=context, url=url, wait="complete")

    async def hide(is_hidden):
        other = (await send("browsingContext.create", type="tab"))["context"] if is_hidden else context
        await send("browsingContext.activate", context=other)

    async def run(body):
        expression = f"(async () => {{ {HELPERS} {body} }})()"
        options = {"target": {"context": context}, "awaitPromise": True, "userActivation": True}
        outcome = await send("script.evaluate", expression=expression, **options)
        assert outcome["type"] == "success", outcome["exceptionDetails"]["text"]
        return outcome["result"].get("value")

    async with aiohttp.ClientSession() as http, http.ws_connect(f"{address}/session") as socket:
        await send("session.new", capabilities={})
        context = (await send("browsingContext.getTree"))["contexts"][0]["context"]
        yield go_to, run, hide


def test_a_video_and_a_recording_in_a_hidden_tab_become_takes(address, models, base_frames, tmp_path):
    video = base64.b64encode(write_video(tmp_path / "walk.mp4", base_frames[:6]).read_bytes()).decode()

    async def main(url):
        async with tab_of(address) as (go_to, run, hide):
            await go_to(url)
            await run(f"""
              await until(() => document.body.dataset.mode);
              const files = new DataTransfer();
              files.items.add(new File([Uint8Array.from(atob("{video}"), (c) => c.charCodeAt())], "walk.mp4"));
              $("file").files = files.files;
              $("file").dispatchEvent(new Event("change"));
              await until(() => isReviewing("walk.mp4"));
            """)
            await go_to(url)
            shown = await run("""
              await until(() => isReviewing("walk.mp4") && $("frame-number").textContent.match(/Frame [1-5]/));
              $("position").value = 2;
              $("position").dispatchEvent(new Event("input"));
              $("forward").click();
              await until(() => $("frame-number").textContent === "Frame 3 / 5");
              $("as-mesh").click();  // Which draws again, so that the canvas can be read.
              const blank = $("overlay").cloneNode().toDataURL();
              const hasPicture = $("picture").getContext("2d").getImageData(5, 5, 1, 1).data[1] > 0;
              const hasMesh = $("overlay").toDataURL() !== blank;
              $("download").click();
              const link = [...document.links].find(({ textContent }) => textContent.startsWith("GLB"));
              const start = (await (await fetch(link.href)).text()).slice(0, 4);
              $("downloads").close();
              return [$("labels").textContent, hasPicture, hasMesh, start].join();
            """)
            assert shown == "Person 0,true,true,glTF"
            await run("""
              $("countdown").value = 0;
              $("go-live").click();
              await until(() => $("delay").textContent.includes("ms"));
              $("record").click();
            """)
            await hide(True)
            await run("""
              await until(() => document.hidden && $("record").textContent.match(/Stop 0:(?!0[012])/));
              $("record").click();
            """)
            await hide(False)
            duration_s = await run("""
              await until(() => isReviewing("Recording 1") && $("notice").innerText.includes("Nobody was found"));
              return (await (await fetch("api/takes")).json()).takes[0].duration_s;
            """)
            assert duration_s > 2

    with server_for(models) as server:
        asyncio.run(main(server.urls[0]))
