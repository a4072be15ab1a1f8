"""A session's controls in the browser. Every tab shares them."""

import html
import traceback
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
import PIL.Image
import viser

from bench.errors import InputError
from bench.reports.viewer.poses import orbit_from, up_direction
from bench.reports.viewer.scores import description, scored_items
from bench.reports.viewer.session import DISPLAYS, RGB, Session
from bench.reports.viewer.splats import Splats
from bench.scene.view import evenly_spaced
from bench.splat.constants import NEAR

_HIDDEN = "hidden"


class Page:
    """Events queue up for `step`, so the model is asked one thing at a time, in order, on the caller's thread."""

    # mypy takes the `value` of viser's controls to be read-only.
    query: Any
    scale: Any
    view: Any

    def __init__(self, server: viser.ViserServer, session: Session) -> None:
        self.server, self.session, scene = server, session, session.scene
        self.events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.splats = Splats(server.scene, scene.gaussians, *session.appearance(RGB, DISPLAYS[0]))
        self.scored = scored_items(scene.record, scene.name)
        (start,) = evenly_spaced(list(scene.cameras), 1)
        server.scene.set_up_direction(up_direction(scene.cameras.values()))
        first = server.initial_camera
        first.near = NEAR
        first.position, first.look_at, first.fov = orbit_from(scene.cameras[start])

        gui, answers = server.gui, session.takes_text or session.takes_clicks
        gui.set_panel_label(f"{scene.name}: {scene.record.method}")
        with gui.add_form(None) as form:
            self.query = gui.add_text("Query", "", disabled=not session.takes_text)
        gui.add_html(_paragraphs(_instructions(session), *scene.record.caveats))
        self.scale = gui.add_dropdown("Scale", scene.scales, initial_value=session.scale, disabled=not answers)
        self.display = gui.add_dropdown("Selection", DISPLAYS, disabled=not answers)
        self.colouring = gui.add_dropdown("Colour", session.colourings)
        self.view = gui.add_dropdown("Camera", list(scene.cameras), initial_value=start)
        self.truth = gui.add_dropdown("Truth", [_HIDDEN, *self.scored], visible=bool(self.scored))
        self.status = gui.add_html("")
        self.buttons = [gui.add_button(label) for label in ("Download the selection", "Download the rest", "Clear")]
        self.comparison = gui.add_panel(visible=False)
        with self.comparison.add_tab("Truth"):
            self.figures = gui.add_html("")
            self.picture = gui.add_image(np.zeros((1, 1, 3), np.uint8), jpeg_quality=92)
        self.comparison.float(x=15, y=-15, width=640)

        self._on(form.on_submit, lambda _: session.ask_text(self.query.value))
        self._on(self.scale.on_update, lambda _: session.ask(session.question, self.scale.value))
        self._on(self.display.on_update, lambda _: None)
        self._on(self.colouring.on_update, lambda _: None)
        self._on(self.view.on_update, lambda event: self._look_from(self.view.value, event.client))
        self._on(self.truth.on_update, self._compare)
        self._on(self.buttons[0].on_click, partial(self._download, False))
        self._on(self.buttons[1].on_click, partial(self._download, True))
        self._on(self.buttons[2].on_click, lambda _: self._clear())
        if session.takes_clicks:
            self._on(server.scene.on_click(), self._click)
        self._refresh()

    def step(self) -> None:
        """Wait for an event and act on it. A failure is shown, and the viewer carries on."""
        act = self.events.get()
        self.status.content = _paragraphs("Working…")
        try:
            act()
            self._refresh()
        except Exception as error:
            if not isinstance(error, InputError):
                traceback.print_exc()
            self.scale.value = self.session.scale
            self.status.content = _paragraphs(f"Error: {error}", self.session.status())

    def _on(self, register: Callable, handle: Callable[[Any], None]) -> None:
        # A coroutine runs on viser's own loop, so events keep their order. A function would run in a pool.
        async def enqueue(event: Any) -> None:
            if event.client:  # Our own changes to a control have none.
                self.events.put(partial(handle, event))

        register(enqueue)

    def _refresh(self) -> None:
        self.splats.paint(*self.session.appearance(self.colouring.value, self.display.value))
        for button in self.buttons:
            button.disabled = not self.session.selection.any()
        self.status.content = _paragraphs(self.session.status())

    def _click(self, event: viser.SceneClickEvent) -> None:
        self.session.click(np.array(event.ray_origin), np.array(event.ray_direction), self.display.value)
        self.query.value = ""

    def _clear(self) -> None:
        self.session.ask_text("")
        self.query.value = ""

    def _download(self, rest: bool, event: Any) -> None:
        event.client.send_file_download(*self.session.download(rest), save_immediately=True)

    def _look_from(self, view: str, client: viser.ClientHandle) -> None:
        self.view.value, camera = view, client.camera
        with client.atomic():
            camera.position, camera.look_at, camera.fov = orbit_from(self.session.scene.cameras[view])

    def _compare(self, event: Any) -> None:
        record, item = self.session.scene.record, self.scored.get(self.truth.value)
        self.comparison.visible = item is not None
        if item is None:
            return
        self.figures.content = _paragraphs(*description(record, item))
        self.picture.visible = False
        if item.picture:
            with PIL.Image.open(item.picture, formats=["JPEG"]) as image:
                self.picture.image, self.picture.visible = np.array(image.convert("RGB")), True
        if item.view:
            self._look_from(item.view, event.client)
        if item.query and record.scale:
            self.session.ask(item.query, record.scale)
            self.query.value, self.scale.value = item.query, record.scale


def _instructions(session: Session) -> str:
    text = "Type a query and press Enter." if session.takes_text else "This model takes no text."
    return f"{text} {'Click an object to select it.' if session.takes_clicks else 'This model takes no clicks.'}"


def _paragraphs(*lines: str) -> str:
    """The only way that text enters the page as HTML. viser's labels and options are plain text already."""
    style = "margin: 0 0.8em 0.6em; font-size: 0.8em; overflow-wrap: anywhere"
    return "".join(f'<p style="{style}">{html.escape(line)}</p>' for line in lines)
