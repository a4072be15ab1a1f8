"""A viser server that answers only whoever knows its address.

Loopback alone is not enough. Any page in the user's browser may open a WebSocket to it, as may the machine's other
users, and viser would send them the scene and, on request, publish it through a tunnel. Nor would checking the Origin
do: another site can open viser's own page with `?websocket=` naming a server that sends it scripts. So the page and
the socket both lie under a secret path.
"""

import io
import secrets
import socket
from contextlib import redirect_stdout
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from bench.errors import InputError

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Choose another --port, or 0 for any.") from None


class PrivateServer(viser.ViserServer):
    def __init__(self, listener: socket.socket) -> None:
        port, secret = listener.getsockname()[1], f"/{secrets.token_urlsafe(16)}"

        def guarded_serve(handler: Any, *_address: Any, process_request: Any, **options: Any) -> serve:
            def admit(connection: ServerConnection, request: Request) -> Response | None:
                path = request.path.partition("?")[0].removesuffix("/")
                if not secrets.compare_digest(path.encode(errors="replace"), secret.encode()):
                    return connection.respond(HTTPStatus.FORBIDDEN, "Open the whole address that bench view printed.\n")
                request.path = "/"
                return process_request(connection, request)

            return serve(handler, sock=listener, process_request=admit, **options)

        # viser has no hook on its requests, and its banner gives an address without the secret.
        with patch.object(websockets.asyncio.server, "serve", guarded_serve), redirect_stdout(io.StringIO()):
            super().__init__(HOST, port=0, verbose=False)
        if self.get_port() != port:
            self.stop()
            raise InputError(f'viser {viser.__version__} cannot be kept private. Run: pip install "viser~=1.1.1"')
        self.url = f"http://{HOST}:{port}{secret}"
        self.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)

    def request_share_url(self, verbose: bool = True) -> None:
        """Hiding the button would leave the request behind it working."""
