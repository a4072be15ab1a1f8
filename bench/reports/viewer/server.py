"""`bench view`, from Python."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.errors import require_extra
from bench.runs.selecting import DEFAULT_METHOD


def view(
    source: Path | str,
    *,
    port: int = 8080,
    scene: str | None = None,
    splat: Path | str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    progress: bool = False,
) -> None:
    """Open a capture or a run as `open_scene` does, print an address on this machine, and serve it until Ctrl-C."""
    require_extra("viser", "view")
    from bench.reports.viewer.page import Page
    from bench.reports.viewer.private import PrivateServer, listen
    from bench.reports.viewer.session import Session
    from bench.runs.selecting.captures import open_scene

    # A port that is taken is refused before the fit, which can be long.
    with listen(port) as listener:
        opened = open_scene(
            source, scene=scene, splat=splat, method=method, settings=settings, device=device, progress=progress
        )
        session, server = Session(opened), PrivateServer(listener)
        try:
            page = Page(server, session)
            with suppress(KeyboardInterrupt):
                print(f"Open {server.url} in a browser on this machine. Ctrl-C stops the viewer.", flush=True)
                while True:
                    page.step()
        finally:
            server.stop()
