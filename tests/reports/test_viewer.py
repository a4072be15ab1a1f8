"""The viewer's state, its controls and its socket, without a browser."""

import asyncio
import http.client
import io
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import urlsplit

import numpy as np
import pytest
import torch
import viser
from plyfile import PlyData
from scipy.spatial.transform import Rotation
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import bench
from bench.pictures.sheets import save_sheet
from bench.protocols.subject import click_at
from bench.reports.viewer.page import Page
from bench.reports.viewer.poses import camera_along, up_direction
from bench.reports.viewer.private import PrivateServer, listen
from bench.reports.viewer.scores import NO_PICTURE, description, scored_items
from bench.reports.viewer.session import RGB, Session
from bench.reports.viewer.splats import Splats
from bench.runs.record import SceneDetails
from bench.scene.camera import Camera
from bench.splat.random_scene import random_scene

RUN = Path(__file__).parents[1] / "stored" / "format-1"
HOSTILE = '<img src=x onerror="alert(1)"> **b** ../\u202e\x00'


class WithParts:
    """The stored model knows only wholes. Here a part is every other Gaussian of one."""

    def __init__(self, model):
        self.model, self.illustrations = model, model.illustrations

    def select_by_text(self, query, scale):
        return self._at(scale, self.model.select_by_text(query, "whole"))

    def select_by_click(self, click, scale):
        return self._at(scale, self.model.select_by_click(click, "whole"))

    def _at(self, scale, whole):
        return whole & (np.arange(len(whole)) % 2 == 0) if scale == "part" else whole


@pytest.fixture
def scene():
    scene = bench.SavedScene(RUN, "scene0")
    scene.model, scene.scales = WithParts(scene.model), ("whole", "part")
    return scene


@pytest.fixture
def session(scene):
    return Session(scene)


@pytest.fixture
def server():
    server = PrivateServer(listen(0))
    yield server
    server.stop()


def ray_to(scene, text):
    camera = scene.cameras["frame_00006"]
    return camera.position, scene.gaussians.means.numpy()[scene.select(text)].mean(axis=0) - camera.position


def positions(ply):
    vertices = PlyData.read(ply)["vertex"]
    return np.column_stack([vertices[axis] for axis in "xyz"])


def act(page, callbacks):
    """As viser does when a client uses a control."""
    (callback,) = callbacks
    client = Mock(atomic=io.StringIO)
    asyncio.run(callback(SimpleNamespace(client=client)))
    page.step()
    return client


def choose(page, control, value):
    control.value = value
    return act(page, control._impl.update_cb)


def test_a_new_scale_asks_the_same_text_again(scene, session):
    session.ask_text("  chair ")
    whole = session.selection
    session.ask(session.question, "part")
    assert np.array_equal(whole, scene.select("chair"))
    assert np.array_equal(session.selection, scene.select("chair", "part"))
    assert not np.array_equal(session.selection, whole)
    session.ask_text(" ")
    assert (session.question, session.scale, session.selection.any()) == (None, "part", False)


def test_a_refused_question_changes_nothing(scene, session):
    session.ask_text("mug")
    with pytest.raises(bench.InputError):
        session.ask("chair", "atom")
    assert (session.question, session.scale) == ("mug", "whole")
    assert np.array_equal(session.selection, scene.select("mug"))


def test_a_click_selects_what_it_meets_and_passes_through_what_is_hidden(scene, session):
    origin, direction = ray_to(scene, "mug")
    session.click(origin, direction, "highlighted")
    mug = session.selection
    assert np.array_equal(mug, scene.select("mug"))
    session.click(origin, direction, "alone")
    assert np.array_equal(session.selection, mug)
    session.click(origin, direction, "removed")
    assert not mug[session.question.gaussians].any()
    session.click(100 * origin, origin, "highlighted")
    assert (session.question, session.selection.any()) == (None, False)


def test_a_ray_meets_what_the_pixel_of_a_sharp_image_does(scene):
    camera = scene.cameras["frame_00006"]
    camera = camera.resized(8 * camera.width, 8 * camera.height)
    shared = []
    for x, y in np.random.default_rng(0).uniform(0.2, 0.8, (12, 2)) * (camera.width, camera.height) // 1:
        along = camera_along(camera.position, camera.rays(np.array([x, y]) + 0.5))
        clicks = click_at(scene.gaussians, camera, int(x), int(y)), click_at(scene.gaussians, along, 0, 0)
        pixel, ray = (np.bincount(click.gaussians, click.weights, len(scene.gaussians)) for click in clicks)
        shared.append(np.minimum(pixel, ray).sum() / pixel.sum())
    # Not all of it, since the two cameras order Gaussians by depth along different axes.
    assert np.mean(shared) > 0.7


@pytest.mark.parametrize("arc", [0, 60, 360])
def test_up_is_found_from_cameras_that_look_down(arc):
    world = Rotation.random(rng=np.random.default_rng(arc))
    pitch = -90 if arc == 0 else -130
    turns = Rotation.from_euler("xz", [(pitch, yaw) for yaw in np.linspace(0, arc, 9)], degrees=True)
    poses = np.tile(np.eye(4), (9, 1, 1))
    poses[:, :3, :3] = (world * turns).inv().as_matrix()
    up = up_direction([Camera(4, 4, 4, 4, 2, 2, pose) for pose in poses])
    assert up @ world.apply([0, 0, 1]) > np.cos(np.radians(4))


def test_displays_and_colourings(scene, session):
    plain, opacities = session.appearance(RGB, "alone")
    assert np.array_equal(opacities, scene.gaussians.opacities)
    session.ask_text("mug")
    mug = session.selection
    assert np.array_equal(session.appearance(RGB, "alone")[1], opacities * mug)
    assert np.array_equal(session.appearance(RGB, "removed")[1], opacities * ~mug)
    marked = session.appearance(RGB, "highlighted")[0]
    assert marked[~mug].mean() < plain[~mug].mean() / 2
    assert not np.allclose(marked[mug], plain[mug])

    assert len(session.colourings) == 1 + len(scene.model.illustrations())
    nodes = scene.model.illustrations()["global nodes"]
    colours = session.appearance("clusters: global nodes", "alone")[0]
    assert len(np.unique(np.column_stack([nodes, colours]), axis=0)) == len(np.unique(nodes))
    assert session.appearance("features: global", "alone")[0].std(axis=0).min() > 0.05


def test_downloads_split_the_runs_own_file(session):
    with pytest.raises(bench.InputError, match="no Gaussians"):
        session.download()
    session.ask_text("mug")
    stored = positions(RUN / "scenes/scene0/gaussians.ply")
    for rest, expected in ((False, "scene0-mug-whole.ply"), (True, "scene0-without-mug-whole.ply")):
        name, content = session.download(rest)
        assert name == expected
        assert np.allclose(positions(io.BytesIO(content)), stored[session.selection != rest], atol=1e-5)
    session.question = HOSTILE + "é" * 300
    assert session.download()[0] == "scene0-img-src-x-onerror-alert-1-b-" + "é" * 16 + "-whole.ply"


def test_scores_are_the_records_own(scene):
    record = scene.record
    items = scored_items(record, "scene0")
    found = {(item.query, name): iou for item in items.values() for name, iou in item.figures.items()}
    assert found == {(row["query"], f"IoU in {row['frame']}"): row["iou"] for row in record.details["scene0"].rows}
    means = [np.mean(list(item.figures.values())) for item in items.values()]
    assert means == sorted(means)
    last = list(items.values())[-1]
    assert list(items)[-1] == f"{last.query} (IoU {100 * means[-1]:.1f})"
    assert "ORACLE" in description(record, last)[0]
    assert description(record, last)[-1] == NO_PICTURE
    # A selection by text is not what these scored, so none is shown beside their figures.
    for protocol in ("click", "lerf-2d"):
        other = scored_items(record.model_copy(update={"protocol": protocol}), "scene0")
        assert {item.query for item in other.values()} == {None}
    assert scored_items(record.model_copy(update={"scenes": {}}), "scene0") == {}


def test_a_scan_is_compared_as_a_whole(scene, tmp_path):
    record = scene.record.model_copy(update={"folder": tmp_path, "scenes": {"scene0": {"miou": 0.5}}})
    record.details["scene0"].rows = [{"class": "wall", "iou": 0.5}, {"class": "sofa", "iou": None}]
    save_sheet(tmp_path / "scenes/scene0/points.jpg", [[("", np.zeros((8, 8, 3), np.uint8))]])
    (item,) = scored_items(record, "scene0").values()
    assert description(record, item)[1:] == ["miou: 50.0 · IoU of wall: 50.0"]
    assert item.picture.name == "points.jpg"


@pytest.mark.parametrize("axes", [2, 3])
def test_fine_and_huge_gaussians_survive_half_precision(server, axes):
    gaussians, _ = random_scene(0, axes=axes)
    gaussians = replace(gaussians, log_scales=gaussians.log_scales - 5)
    gaussians.log_scales[0] = 9
    node = Splats(server.scene, gaussians, torch.rand(60, 3).numpy(), gaussians.opacities.numpy()).node
    true = (gaussians.axes @ gaussians.axes.mT).numpy()
    errors = np.linalg.norm(node.covariances * node.scale**2 - true, axis=(1, 2)) / np.linalg.norm(true, axis=(1, 2))
    assert errors[1:].max() < 0.01
    assert np.isfinite(node.covariances).all()
    assert np.allclose(node.centers * node.scale, gaussians.means)


def test_choosing_a_scored_query_shows_it_as_it_was_scored(server, scene, tmp_path):
    scene.record.folder = tmp_path
    save_sheet(tmp_path / "scenes/scene0/queries/mug.jpg", [[("", np.zeros((200, 300, 3), np.uint8))]])
    page = Page(server, Session(scene))
    choose(page, page.scale, "part")
    assert page.session.scale == "part"
    labels = {item.query: label for label, item in page.scored.items()}
    client = choose(page, page.truth, labels["mug"])
    assert (page.query.value, page.scale.value, page.comparison.visible) == ("mug", "whole", True)
    assert page.picture.visible
    assert page.picture.image.shape[1] > 300
    assert np.array_equal(client.camera.position, scene.cameras[page.scored[labels["mug"]].view].position)
    choose(page, page.display, "alone")
    assert not page.splats.node.opacities[~scene.select("mug")].any()
    assert page.splats.node.opacities.any()
    choose(page, page.truth, labels["apple"])
    assert not page.picture.visible
    assert "--no-pictures" in page.figures.content


def test_a_failure_is_shown_as_text_and_the_scale_goes_back(server, session, monkeypatch):
    page = Page(server, session)
    session.ask_text(HOSTILE)
    monkeypatch.setattr(session.scene, "select", Mock(side_effect=bench.InputError(HOSTILE)))
    choose(page, page.scale, "part")
    assert page.scale.value == "whole"
    assert page.status.content.count("&lt;img") == 2
    assert "<img" not in page.status.content


def test_a_model_that_answers_nothing_has_its_controls_disabled(server, scene):
    scene.model = object()
    page = Page(server, Session(scene))
    assert all(control.disabled for control in (page.query, page.scale, page.display, *page.buttons))
    assert not server.scene._scene_pointer_cb
    assert page.colouring.options == (RGB,)


def test_only_the_whole_address_is_answered(server):
    address, protocols = urlsplit(server.url), [f"viser-v{viser.__version__}"]

    def status(path):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", path)
        with connection.getresponse() as response:
            response.read()
            return response.status

    assert address.hostname == "127.0.0.1"
    assert [status(address.path + end) for end in ("", "/", "?darkMode")] == [200] * 3
    assert [status(path) for path in ("/", "/index.html", address.path[:-1], f"/?{address.path}")] == [403] * 4
    with connect(f"ws://{address.netloc}{address.path}", subprotocols=protocols, proxy=None, max_size=None) as socket:
        assert socket.recv(30)
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{address.netloc}", subprotocols=protocols, proxy=None)


def test_no_tunnel_is_opened_on_request(server, monkeypatch):
    tunnel = Mock(side_effect=AssertionError)
    monkeypatch.setattr("viser._viser.ViserTunnel", tunnel)
    assert server.request_share_url() is None
    tunnel.assert_not_called()


def test_a_port_that_cannot_be_had_is_refused_before_the_scene_is_opened(tmp_path):
    with listen(0) as taken:
        for port in (taken.getsockname()[1], 70000):
            with pytest.raises(bench.InputError, match=f"port {port}.*--port"):
                bench.view(tmp_path / "absent", port=port)


def test_a_trained_methods_run_is_refused(scene, tmp_path):
    scene.record.model_copy(update={"folder": tmp_path, "method": "gcept", "training": SceneDetails()}).save()
    with pytest.raises(bench.InputError, match="trained method 'gcept'"):
        bench.view(tmp_path, port=0)
