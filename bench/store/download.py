"""Downloading one large file, so that an interrupted download carries on where it stopped."""

import math
import re
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from bench.errors import InputError
from bench.progress import note, track
from bench.store.digest import digest
from bench.store.space import MEGABYTE, megabytes, require_space

_TIMEOUT_SECONDS = 60


def download(url: str, folder: Path, limit: int) -> Path:
    """The file at `url`, of at most `limit` bytes. `folder` holds it, and until then the part that has arrived."""
    if not re.match(r"(?i)https?://", url):
        raise InputError(f"'{url}' is not a web address. Give one that starts with https:// or http://.")
    path = folder / digest(url)
    if path.exists():
        return path
    partial, version_file = path.with_suffix(".part"), path.with_suffix(".version")
    try:
        with _continued(url, partial, version_file) or _get(url, {}) as response:
            _receive(url, response, partial, version_file, limit)
    except HTTPError as error:
        raise InputError(f"{url} answered {error.code} ({error.reason}). Check the address, or try later.") from error
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"The download of {url} failed: {cause}. Run the command again to carry on.") from error
    version_file.unlink()
    return partial.replace(path)


def _get(url: str, headers: Mapping[str, str]) -> HTTPResponse:
    return urlopen(Request(url, headers={"User-Agent": "splatbench", **headers}), timeout=_TIMEOUT_SECONDS)


def _continued(url: str, partial: Path, version_file: Path) -> HTTPResponse | None:
    """A response with the whole file, or with exactly the rest of the version that `partial` begins."""
    version = version_file.read_text(encoding="utf-8") if partial.exists() and version_file.exists() else ""
    if not version:
        return None
    start, (size, _, validator) = partial.stat().st_size, version.partition(" ")
    try:
        response = _get(url, {"Range": f"bytes={start}-", "If-Range": validator})
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return None
        raise
    # Some servers honour Range and ignore If-Range, so the version is compared here too.
    is_the_rest = response.headers["Content-Range"] == f"bytes {start}-{int(size) - 1}/{size}"
    if response.status == HTTPStatus.OK or (is_the_rest and _validator(response) == validator):
        return response
    response.close()
    return None


def _validator(response: HTTPResponse) -> str | None:
    """What changes when the file does. A weak tag does not promise the same bytes."""
    tag = response.headers["ETag"]
    return tag if tag and not tag.startswith("W/") else response.headers["Last-Modified"]


def _receive(url: str, response: HTTPResponse, partial: Path, version_file: Path, limit: int) -> None:
    is_rest = response.status == HTTPStatus.PARTIAL_CONTENT
    start, remaining = partial.stat().st_size if is_rest else 0, response.length
    # Checked before anything is written, so that a day over quota does not cost the part that has arrived.
    if not is_rest and response.peek().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise InputError(
            f"{url} sent a web page in place of the file, as Google Drive does when a file's daily quota is used up "
            "or it wants a warning confirmed. Try again later, or pass a mirror as --url."
        )
    too_large = InputError(f"{url} is larger than the limit of {megabytes(limit)}. Check the address.")
    if start + (remaining or 0) > limit:
        raise too_large
    require_space(partial.parent, remaining or 0)

    with partial.open("ab" if is_rest else "wb") as file:
        if is_rest:
            note(f"Carrying on after {megabytes(start)}")
        else:
            validator = _validator(response)
            version_file.write_text(f"{remaining} {validator}" if remaining and validator else "", encoding="utf-8")
        for _ in track(range(math.ceil((remaining or limit + 1) / MEGABYTE)), "Downloading, in MB"):
            if not file.write(response.read(MEGABYTE)):
                break
        received = file.tell()
    if received > limit:
        raise too_large
    if remaining and received < start + remaining:
        raise ConnectionError(f"it broke off after {megabytes(received)} of {megabytes(start + remaining)}")
