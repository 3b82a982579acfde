import json
from pathlib import Path

import pandas as pd
import pytest
import roifile

from pyfijimorph.bridge.formats.shapes import DEFAULT_PLANE_INDEX
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex
from pyfijimorph.study.points import pair_point_annotations

IMAGES = {"a.png": Path("/images/a.png"), "b.png": Path("/images/b.png")}
POINTS = {"negative": [(5, 6), (70, 8)], "positive": [(9, 30)]}
TABLE = pd.DataFrame(
    [("a.png", x, y, name) for name, points in POINTS.items() for x, y in points],
    columns=["image", "x", "y", "class"],
)


def read_table(source, plane_index=DEFAULT_PLANE_INDEX):
    annotations = pair_point_annotations(IMAGES, source)
    return annotations.read_all(dict.fromkeys(IMAGES, ((40, 80), plane_index)))


def write_sheet(directory):
    path = directory / "points.csv"
    TABLE.assign(image="a").rename(columns=str.title).to_csv(path, index=False, sep=";")
    return path


def write_rois(directory):
    rois = [roifile.ImagejRoi.frompoints(points, name=name) for name, points in POINTS.items()]
    for roi in rois:
        roi.roitype = roifile.ROI_TYPE.POINT
    roifile.roiwrite(directory / "a.zip", rois)
    return directory


def write_geojson(directory):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "MultiPoint", "coordinates": points},
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for name, points in POINTS.items()
    ]
    (directory / "a.geojson").write_text(json.dumps(features))
    return directory


def write_markers(directory, file_name="CellCounter_a.xml", image_name="other.png"):
    counters = "".join(
        f"<Marker_Type><Type>{number}</Type><Name>{name}</Name>"
        + "".join(
            f"<Marker><MarkerX>{x}</MarkerX><MarkerY>{y}</MarkerY><MarkerZ>{number}</MarkerZ></Marker>"
            for x, y in points
        )
        + "</Marker_Type>"
        for number, (name, points) in enumerate(POINTS.items(), 1)
    )
    (directory / file_name).write_text(
        f"<CellCounter_Marker_File><Image_Properties><Image_Filename>{image_name}</Image_Filename>"
        f"</Image_Properties><Marker_Data>{counters}</Marker_Data></CellCounter_Marker_File>"
    )
    return directory


def write_renamed_markers(directory):
    return write_markers(directory, "counts.xml", "a.png")


@pytest.mark.parametrize(
    "write_source", [write_sheet, write_rois, write_geojson, write_markers, write_renamed_markers]
)
def test_every_format_gives_same_points(write_source, tmp_path):
    points = read_table(write_source(tmp_path)).astype({"x": int, "y": int})
    assert points.to_numpy().tolist() == TABLE.to_numpy().tolist()


def test_markers_are_selected_by_plane(tmp_path):
    second_slice = PlaneIndex(file_index=1, z=1, stack_index=1, plane_count=2)
    assert read_table(write_markers(tmp_path), second_slice)["class"].tolist() == ["positive"]


def test_repeated_points_and_spellings_are_merged():
    table = pd.concat([TABLE, TABLE.assign(**{"class": TABLE["class"].str.upper()})])
    assert read_table(table).to_numpy().tolist() == TABLE.to_numpy().tolist()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="class"), "must have the columns image, x, y and class"),
        (TABLE.rename(columns={"x": "y", "y": "x"}), "x must be the column and y the row"),
        (TABLE.assign(x=[1, None, 3]), "lacks x or y in row 1"),
        (TABLE.assign(**{"class": ["a", "", "b"]}), "1 of 3 points have no class"),
        (TABLE.assign(image="c.png"), "no points for any image"),
    ],
)
def test_invalid_table_is_rejected(table, message):
    with pytest.raises(InputError, match=message):
        read_table(table)


def test_other_xml_is_rejected(tmp_path):
    (tmp_path / "a.xml").write_text("<Annotations/>")
    with pytest.raises(InputError, match="not a marker file from Cell Counter"):
        read_table(tmp_path)
