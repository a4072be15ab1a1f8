import shutil
import stat
from types import SimpleNamespace
from zipfile import ZipInfo

import pytest

from bench.errors import InputError
from bench.store.archives import BadArchiveError, move_into, unpack
from tests.store.web import zipped


def unpacked(root, content):
    (root / "a.zip").write_bytes(content)
    (root / "out").mkdir()
    unpack(root / "a.zip", root / "out", limit=1000)
    return {path.relative_to(root / "out").as_posix() for path in root.rglob("out/**/*") if path.is_file()}


def link():
    entry = ZipInfo("link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def test_either_slash_makes_folders_and_litter_is_left_out(tmp_path):
    names = ["a/", "a/é b.jpg", "a\\c\\d.jpg", "./e", "__MACOSX/a/x", "a/.DS_Store"]
    assert unpacked(tmp_path, zipped(dict.fromkeys(names, ""))) == {"a/é b.jpg", "a/c/d.jpg", "e"}


@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "{root}/x", "C:x", "a/C:/x", link()])
def test_an_entry_that_could_lead_outside_stops_it_before_anything_is_written(tmp_path, name):
    name = name.format(root=tmp_path) if isinstance(name, str) else name
    with pytest.raises(BadArchiveError, match=r"outside|link"):
        unpacked(tmp_path, zipped({"fine": "", name: ".."}))
    assert {path.name for path in tmp_path.rglob("*")} == {"a.zip", "out"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a": "x" * 600, "b": "x" * 600}), "over the limit"),
        (zipped({"a/b": "", "a//b": ""}), "two of its entries"),
        (zipped({"a": "", "a/b/c": ""}), "two of its entries"),
        (zipped({"a": "right"}).replace(b"right", b"wrong"), "damaged"),
        (zipped({"a": "x"})[:-30], "damaged"),
    ],
    ids=["large", "twice", "file and folder", "changed", "cut"],
)
def test_bad_archives_are_refused(tmp_path, content, message):
    with pytest.raises(BadArchiveError, match=message):
        unpacked(tmp_path, content)


def test_a_full_disk_is_noticed_first(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3))
    with pytest.raises(InputError, match="Make room"):
        unpacked(tmp_path, zipped({"a": "four"}))


def test_a_move_that_fails_halfway_is_undone(tmp_path):
    (tmp_path / "from/a").mkdir(parents=True)
    (tmp_path / "to").mkdir()
    with pytest.raises(FileNotFoundError):
        move_into(tmp_path / "to", [tmp_path / "from/a", tmp_path / "from/gone"])
    assert list(tmp_path.glob("*/*")) == [tmp_path / "from/a"]
