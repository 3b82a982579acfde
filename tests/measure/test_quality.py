"""Image quality flags."""

import pandas as pd
from scipy import ndimage

from pyfijimorph.measure.quality import flag_images, measure_image_quality
from pyfijimorph.segment.synthetic import generate_tissue_field


def test_flag_images_flags_only_defective_images():
    images = [generate_tissue_field(seed)[0] for seed in range(14)]
    images[0] = ndimage.gaussian_filter(images[0], (3, 3, 0))
    images[1] = images[1] * 0 + 240
    images[2] = images[2][..., [1, 0, 2]]
    object_counts = [60, 0, 60, 600, *range(55, 65)]
    table = pd.DataFrame(map(measure_image_quality, images)).assign(
        objects=object_counts, colour=True, width=400, height=320
    )
    expected = ["blurred", "no objects, nearly empty", "outlying stain", "outlying count"]
    assert list(flag_images(table)) == expected + [""] * 10
