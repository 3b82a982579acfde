"""A minimal label sheet and feature table, shared by several test modules."""

from pathlib import Path

IMAGES = {name: Path("/lab", name) for name in ("a/1.png", "b/1.png", "a/café 2.tif")}
LABELS_CSV = "image,class,group\na/1.png,benign,p1\nb/1.png,malignant,p2\na/café 2.tif,benign,p1\n"
FEATURES_CSV = "image,Area,Circ.,class\nx,1234.5,0.25,benign\ny,17,,malignant\n"
