import pytest
from filelock import FileLock

from bench.datasets import lerf_ovs
from bench.errors import InputError
from bench.runs.data_get import WORK_FOLDER, get_data
from tests.store.web import serving, zipped

SCENES = lerf_ovs.OFFICIAL_SCENES


def release(prefix="lerf_ovs/", scenes=SCENES, **more):
    names = [name for scene in scenes for name in (f"{scene}/sparse/0/cameras.bin", f"label/{scene}/f.json")]
    return zipped({prefix + name: name for name in names} | more)


def visible(folder):
    return {path.name for path in folder.glob("[!.]*")}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for the authors' link in every test."""
    with serving() as server:
        monkeypatch.setattr(lerf_ovs, "DOWNLOAD_URL", server.url)
        server.body = release()
        yield server


@pytest.mark.parametrize("prefix", ["", "lerf_ovs/", "data/lerf ovs/"])
def test_the_scenes_end_directly_in_the_default_folder(server, tmp_path, monkeypatch, prefix):
    monkeypatch.chdir(tmp_path)
    server.body = release(prefix)
    assert "bench data check" in get_data("lerf_ovs")
    assert {path.name for path in (tmp_path / "datasets/lerf_ovs").iterdir()} == {"label", *SCENES}
    assert "already has" in get_data("lerf_ovs")
    assert len(server.starts) == 1


def test_an_interrupted_download_shows_nothing_and_carries_on(server, tmp_path):
    server.cut_after = 500
    with pytest.raises(InputError, match="carry on"):
        get_data("lerf_ovs", data=tmp_path)
    assert not visible(tmp_path)
    server.cut_after = None
    get_data("lerf_ovs", data=tmp_path)
    assert (server.starts, visible(tmp_path)) == ([0, 500], {"label", *SCENES})


@pytest.mark.parametrize(
    "body",
    [b"<html>Quota exceeded", b"", zipped({"a.txt": ""}), release(z="right").replace(b"right", b"wrong")],
    ids=["page", "empty", "other", "damaged"],
)
def test_a_wrong_file_gives_the_manual_route_and_is_not_kept(server, tmp_path, body):
    server.body = body
    with pytest.raises(InputError, match=r"(?s)by hand.*drive\.google\.com.*label/figurines"):
        get_data("lerf_ovs", data=tmp_path)
    assert not visible(tmp_path)
    server.body = release()
    assert "Unpacked" in get_data("lerf_ovs", data=tmp_path)


@pytest.mark.parametrize(("name", "requests"), [("ramen", 0), ("notes.txt", 1)])
def test_users_files_are_never_replaced(server, tmp_path, name, requests):
    server.body = release("", **{"notes.txt": "theirs"})
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"already has {name}"):
        get_data("lerf_ovs", data=tmp_path)
    assert (visible(tmp_path), (tmp_path / name).read_text(), len(server.starts)) == ({name}, "mine", requests)
    (tmp_path / name).rename(tmp_path / "kept")
    get_data("lerf_ovs", data=tmp_path)
    assert ((tmp_path / "kept").read_text(), len(server.starts)) == ("mine", 1)


def test_a_mirror_that_lacks_scenes_is_called_out(server, tmp_path):
    with serving() as mirror:
        mirror.body = release(scenes=SCENES[:3])
        assert "lacks the official waldo_kitchen" in get_data("lerf_ovs", data=tmp_path, url=mirror.url)
    assert not server.starts


def test_two_downloads_do_not_share_a_folder(tmp_path):
    (tmp_path / WORK_FOLDER).mkdir()
    with FileLock(tmp_path / WORK_FOLDER / "lock"), pytest.raises(InputError, match="Another"):
        get_data("lerf_ovs", data=tmp_path)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("scannet", "terms of use"),
        ("scannet200", "terms of use"),
        ("scannetpp", "apply at"),
        ("s3dis", "licence agreement"),
        ("synthetic", "nothing to get"),
    ],
)
def test_other_datasets_only_get_advice(server, tmp_path, name, words):
    assert words in get_data(name, data=tmp_path)
    with pytest.raises(InputError, match="Leave out --url"):
        get_data(name, data=tmp_path, url=server.url)
    assert not server.starts
    assert not any(tmp_path.iterdir())
