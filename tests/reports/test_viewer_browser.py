"""`bench view` as its user meets it."""

import io
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect, sync_playwright

import bench
from bench.scene.gaussians_ply import read_gaussians

CHROMIUM = shutil.which("chromium")
WIDTH, HEIGHT = 1000, 500
WITHOUT_A_GPU = ["--enable-unsafe-swiftshader", "--disable-gpu-compositing"]
# The page draws every second, which in software starves all else. So Gaussians are drawn only when they are looked at.
ON_DEMAND = """
const gl = WebGL2RenderingContext.prototype, draw = gl.drawElementsInstanced;
gl.drawElementsInstanced = function (...given) {
  if (!window.looking) return;
  draw.apply(this, given);
  window.drawn = true;
};
"""


def choose(page, label, option):
    page.get_by_label(label, exact=True).first.click()
    page.get_by_role("option", name=option).click()


def on_screen(camera, point):
    """The window has the camera's vertical field of view, and square pixels."""
    x, y, z = camera.rotation @ (point - camera.position)
    focal = HEIGHT * camera.fy / camera.height
    return WIDTH / 2 + focal * x / z, HEIGHT / 2 + focal * y / z


def brightness(page, x, y):
    page.evaluate("looking = true; drawn = false")
    page.wait_for_function("drawn")
    patch = page.screenshot(clip={"x": x - 4, "y": y - 4, "width": 8, "height": 8})
    page.evaluate("looking = false")
    return np.asarray(PIL.Image.open(io.BytesIO(patch)).convert("L")).mean()


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_query_a_click_a_scale_and_a_download(tmp_path):
    settings = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 300}
    record = bench.run("treelift", "synthetic", scenes=["scene0"], settings=settings, out=tmp_path)
    scene = bench.SavedScene(record.folder, "scene0")
    command = [Path(sys.executable).with_name("bench"), "view", record.folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer, sync_playwright() as playwright:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/\S+", viewer.stdout.readline())[0] + "?fixedDpr=0.25"
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=WITHOUT_A_GPU)
            page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
            page.set_default_timeout(120_000)
            expect.set_options(timeout=120_000)
            requests = []
            page.on("request", lambda request: requests.append(request.url))
            page.add_init_script(ON_DEMAND)
            page.goto(url)
            use(page, scene)
            assert [request for request in requests if request.startswith("http")] == [url]
            browser.close()
        finally:
            viewer.send_signal(signal.SIGINT)
    assert viewer.returncode == 0


def use(page, scene):
    def shows(asked, scale, selection):
        expect(page.get_by_text(f"{asked} ({scale}): {selection.sum():,} of {len(selection):,}")).to_be_visible()

    def ask(text):
        page.locator("form input").fill(text)
        page.keyboard.press("Enter")
        shows(f'"{text}"', "whole", scene.select(text))

    ask("<b>x</b>")
    assert page.locator("p b").count() == 0
    ask("chair seat")

    view, chair = "frame_00006", scene.select("chair")
    choose(page, "Truth", re.compile(r"^chair \(IoU"))
    shows('"chair"', "whole", chair)
    expect(page.get_by_text("As recorded under lerf-3d")).to_be_visible()
    choose(page, "Truth", "hidden")
    choose(page, "Camera", view)
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_text("Nothing selected")).to_be_visible()

    seat = scene.select("chair seat", "part")
    assert 0 < seat.sum() < chair.sum()
    page.wait_for_timeout(3000)  # The camera glides there.
    x, y = on_screen(scene.cameras[view], np.median(scene.gaussians.means.numpy()[seat], axis=0))
    floor = WIDTH / 2, HEIGHT - 10
    plain_seat, plain_floor = brightness(page, x, y), brightness(page, *floor)
    page.mouse.click(x, y)
    shows("Click", "whole", chair)
    choose(page, "Scale", re.compile("^part$"))
    shows("Click", "part", seat)
    assert brightness(page, *floor) < 0.6 * plain_floor
    assert brightness(page, x, y) > plain_seat

    with page.expect_download() as download:
        page.get_by_role("button", name="Download the selection").click()
    assert download.value.suggested_filename == "scene0-click-part.ply"
    saved = read_gaussians(download.value.path(), scene.frame)
    for name, values in vars(saved).items():
        assert np.allclose(values, getattr(scene.gaussians, name).numpy()[seat], atol=1e-5), name
