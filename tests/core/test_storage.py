"""Decoding of text files."""

import numpy as np
import pytest

from pyfijimorph.core.storage import read_text


@pytest.mark.parametrize(
    ("encoding", "letters"),
    [
        *((encoding, "庇葱扮埂ГозоéµЖ℃✅") for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        ("cp1252", "éèüßçµ€"),
    ],
)
def test_read_text_detects_encoding(tmp_path, encoding, letters):
    rng = np.random.default_rng(0)
    for _ in range(200):
        name = "a".join(rng.choice(list(letters), rng.integers(1, 7)))
        name = name.replace("a", "") if encoding != "cp1252" else name
        text = f"image,class\n1.png,{name}\ncafé 2.png,benign\n"
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "t.csv") == text
