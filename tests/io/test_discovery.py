"""Tests of input file discovery and naming."""

from pathlib import PureWindowsPath

import pytest

from pyfijimorph.io.discovery import (
    find_common_directory,
    find_images,
    get_relative_name,
    make_output_stems,
)


@pytest.mark.parametrize(
    ("files", "expected_names"),
    [
        (["C:/lab/benign/a.tif", "c:/Lab/malignant/a.tif"], ["benign/a.tif", "malignant/a.tif"]),
        (["C:/benign/a.tif", "D:/benign/a.tif"], ["C/benign/a.tif", "D/benign/a.tif"]),
        (["C:/a.tif", "//server/share/b/a.tif"], ["C/a.tif", "server/share/b/a.tif"]),
    ],
)
def test_get_relative_name_is_unique_across_windows_drives(files, expected_names):
    paths = list(map(PureWindowsPath, files))
    root = find_common_directory([path.parent for path in paths])
    assert [get_relative_name(root, path) for path in paths] == expected_names


def test_find_images_skips_non_inputs_and_sorts_by_name_then_directory(tmp_path):
    for name in (
        "b/2.png",
        "b/1.png",
        "a é/2.png",
        "a é/._2.png",
        "Thumbs.db",
        "out/labels/1.tif",
        "out/.pyfijimorph/lock",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list(find_images(tmp_path)) == ["b/1.png", "a é/2.png", "b/2.png"]
    assert list(find_images([tmp_path / "*" / "2.png", tmp_path / "b" / "2.png"])) == [
        "a é/2.png",
        "b/2.png",
    ]


def test_make_output_stems_keeps_suffix_only_on_collision():
    stems = make_output_stems(["a/1.png", "a/1.jpg", "a/1.png.tif", "b/1.png"])
    assert list(stems.values()) == ["a/1.png", "a/1.jpg", "a/1.png.tif", "b/1"]
