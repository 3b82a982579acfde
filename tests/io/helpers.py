"""Test data for file formats, shared with the tests of other packages."""

import numpy as np
from scipy import ndimage

from pyfijimorph.bridge import jvm
from pyfijimorph.segment.objects import label_objects


def make_ragged_labels(seed):
    """Return a label image of touching objects with holes, islands and diagonal contacts."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(50, 60)), 0.9)
    return label_objects(np.digitize(noise, [-0.05, 0.3]))


def serialize_in_list(class_name):
    """Serialize a harmless instance of `class_name` in an ArrayList. Runs in Weka's JVM."""
    array_list = jvm.get_java_class("java.util.ArrayList")
    instance = jvm.get_java_class(class_name)(array_list())
    return jvm.serialize_objects(array_list([instance]), instance)
