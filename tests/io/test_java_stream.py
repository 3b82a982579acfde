"""Tests of the class allowlist for serialized models."""

import pytest

from pyfijimorph.bridge import jvm, weka
from pyfijimorph.core.errors import InputError, StepError
from pyfijimorph.io.java_stream import read_objects
from tests.io.helpers import serialize_in_list


@pytest.mark.parametrize("class_name", ["java.util.PriorityQueue", "weka.core.SerializedObject"])
def test_python_and_java_reject_class_outside_allowlist(class_name):
    stream = weka.WEKA.call(serialize_in_list, class_name)
    with pytest.raises(InputError, match=f"aren't safe to load: {class_name}"):
        read_objects(stream, "x.model")
    with pytest.raises(StepError, match="REJECTED"):
        weka.WEKA.call(jvm.deserialize_model, stream)
