"""What the tests of the page share: one Chromium for each file, whose camera shows a walker, and pages in it."""

import pytest

from livemesh.cli.bench.chromium import chromium, find_chromium, write_camera
from livemesh.stream import Settings
from livemesh.viewers.warm_up import warm_up

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)
NEEDS_CHROMIUM = [pytest.mark.browser, pytest.mark.skipif(not find_chromium(), reason="needs Chromium")]

DESKTOP = {"viewport": {"width": 1000, "height": 600}}
PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser(base_frames, models, tmp_path_factory):
    warm_up(models, Settings())
    camera = write_camera(tmp_path_factory.mktemp("camera") / "camera.y4m", base_frames + base_frames[::-1])
    with chromium(camera, "--host-resolver-rules=MAP phone.test 127.0.0.2") as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page, and afterwards checks that it raised no error and asked no other host for anything."""
    contexts, errors, hosts = [], [], set()

    def open_page(url, permissions=("camera",), before="", **options):
        contexts.append(browser.new_context(permissions=permissions, ignore_https_errors=True, **(options or DESKTOP)))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        page.add_init_script(before)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
    assert len(hosts) == 1
