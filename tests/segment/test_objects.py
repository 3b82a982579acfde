import numpy as np
import pytest
from skimage.measure import label

from pyfijimorph.segment.objects import label_objects


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16])
def test_label_objects_equals_scikit_image_whether_or_not_values_touch(dtype):
    rng = np.random.default_rng(0)
    for density in rng.uniform(0, 0.6, 200):
        values = rng.integers(1, 4, (9, 7)) * (rng.random((9, 7)) < density)
        labels = label_objects(values.astype(dtype))
        assert labels.dtype == np.int32
        np.testing.assert_array_equal(labels, label(values, connectivity=2))
