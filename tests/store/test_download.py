import random
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.errors import InputError
from bench.store.download import download
from tests.store.web import serving

BODY = b"PK" + random.Random(0).randbytes(2_500_000)
LIMIT = 3_000_000


@pytest.fixture
def server():
    with serving() as server:
        server.body = BODY
        yield server


def interrupt(server, folder, after=1_200_000):
    server.cut_after = after
    with pytest.raises(InputError, match="Run the command again"):
        download(server.url, folder, LIMIT)
    server.cut_after = None


@given(cuts=st.lists(st.integers(1, 800_000), max_size=3))
def test_no_byte_is_fetched_twice_however_often_it_breaks_off(tmp_path_factory, cuts):
    folder = tmp_path_factory.mktemp("download")
    with serving() as server:
        server.body = BODY
        for cut in cuts:
            interrupt(server, folder, cut)
        for _ in range(2):
            assert download(server.url, folder, LIMIT).read_bytes() == BODY
        assert server.starts == [sum(cuts[:done]) for done in range(len(cuts) + 1)]


@pytest.mark.parametrize("body", [BODY, BODY[::-1], b"PK short"], ids=["same", "changed", "shrunk"])
@pytest.mark.parametrize(
    "habits", [{}, {"honours_range": False}, {"honours_if_range": False}, {"sends_tag": False}, {"range_shift": -7}]
)
def test_no_server_makes_it_join_parts_that_do_not_belong_together(server, tmp_path, habits, body):
    vars(server).update(habits)
    interrupt(server, tmp_path)
    server.body = body
    assert download(server.url, tmp_path, LIMIT).read_bytes() == body


@pytest.mark.parametrize(("status", "message"), [(200, "web page.*quota"), (429, "answered 429")])
def test_a_quota_page_does_not_cost_the_part_that_has_arrived(server, tmp_path, status, message):
    interrupt(server, tmp_path)
    server.body, server.status = b"\n<!DOCTYPE html><title>Quota exceeded</title>", status
    with pytest.raises(InputError, match=message):
        download(server.url, tmp_path, LIMIT)
    server.body = BODY
    assert download(server.url, tmp_path, LIMIT).read_bytes() == BODY
    assert server.starts[-1] == 1_200_000


@pytest.mark.parametrize("sends_length", [True, False])
def test_the_limit_holds_whether_or_not_the_size_is_announced(server, tmp_path, sends_length):
    server.sends_length = sends_length
    with pytest.raises(InputError, match="limit of 1 MB"):
        download(server.url, tmp_path, 1_000_000)
    assert download(server.url, tmp_path, len(BODY)).read_bytes() == BODY


def test_a_full_disk_is_noticed_first(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    with pytest.raises(InputError, match="has 1 MB free"):
        download(server.url, tmp_path, LIMIT)
    assert not any(tmp_path.iterdir())


def test_only_web_addresses_are_fetched(tmp_path):
    with pytest.raises(InputError, match="not a web address"):
        download((tmp_path / "data.zip").as_uri(), tmp_path, LIMIT)
