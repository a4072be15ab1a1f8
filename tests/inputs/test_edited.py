"""Text files as people save and edit them."""

import unicodedata

import pytest

from bench.errors import InputError
from tests.datasets.scan_files import write
from tests.inputs.samples import ASCII_PLY, write_samples

LABEL_MAP = "scannetpp/metadata/semantic_benchmark/map_benchmark.csv"


@pytest.fixture
def samples(tmp_path):
    return write_samples(tmp_path)


def test_an_ascii_ply_may_be_untidy(samples):
    path, read = samples["transforms/points.ply"]
    write(path, "\ufeff" + ASCII_PLY.replace("by hand", "café.png").replace("\n", " \r\n\n"))
    assert read()[0].points.positions.tolist() == [[0.5, 0, -1.25], [1, 2, 3], [4, 5.5, 6]]


@pytest.mark.parametrize("name", ["colmap/text/sparse/images.txt", "transforms/transforms.json"])
def test_images_are_found_after_macos_has_decomposed_their_names(tmp_path, samples, name):
    for image in list(tmp_path.rglob("*é*")):
        image.rename(image.with_name(unicodedata.normalize("NFD", image.name)))
    assert "e\u0301" in repr(samples[name].read())


def test_s3dis_classes_may_be_capitalised(samples):
    path, read = samples["s3dis/Area_5/office_1/Annotations/chair_1.txt"]
    path.rename(path.with_name("Chair_1.TXT"))
    truth = read()[2]
    assert {truth.class_names[index] for index in truth.classes} == {"chair"}


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("transforms/points.ply", lambda text: text + "3 2 1 0\n", "more rows than its header"),
        ("transforms/transforms.json", lambda text: text.replace('"w": 32,\n "h": 24', '"w": 64'), "is 64x24"),
        ("colmap/text/sparse/points3D.txt", lambda text: text.replace("255", "256"), "line 3 has a colour over 255"),
        ("predictions/best.txt", lambda text: text.replace("\n", ",0\n"), "'1,0', seem to have decimal commas"),
        (LABEL_MAP, lambda text: text.partition("\n")[0], "maps no label"),
        (LABEL_MAP, lambda text: text.replace("light", '"light'), "unexpected end of data"),
    ],
)
def test_edits_that_would_be_misread_are_refused(samples, name, edit, message):
    path, read = samples[name]
    write(path, edit(path.read_text(encoding="utf-8")))
    with pytest.raises(InputError, match=message):
        read()


def test_other_encodings_are_named_as_the_cause(samples):
    for path, read in samples.values():
        if path.suffix in (".txt", ".tsv", ".csv", ".toml", ".json"):
            sound = path.read_bytes()
            write(path, "é".encode("cp1252") + sound)
            with pytest.raises(InputError, match=rf"{path.name}.*UTF-8"):
                read()
            write(path, sound)
