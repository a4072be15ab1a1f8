"""A file server on loopback that can misbehave as real ones do, and zip files for it to serve."""

import io
import threading
import zipfile
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Server(HTTPServer):
    body = b""
    status = 200
    cut_after = None
    honours_range = honours_if_range = sends_tag = sends_length = True
    range_shift = 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/data.zip"
        self.starts = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, 0
        size, tag = len(server.body), f'"{zlib.crc32(server.body)}"'
        is_current = self.headers["If-Range"] == tag or not server.honours_if_range
        if self.headers["Range"] and server.honours_range and is_current:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-")) + server.range_shift
        server.starts.append(start)
        self.send_response(server.status if not start else 206 if start < size else 416)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        if server.sends_tag:
            self.send_header("ETag", tag)
        if server.sends_length:
            self.send_header("Content-Length", str(len(server.body[start:])))
        self.end_headers()
        self.wfile.write(server.body[start:][: server.cut_after])

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
