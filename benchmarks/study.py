"""The whole `paper` run on a real study, on the embedded engine and then in real Fiji.

python benchmarks/study.py IMAGES LABELS PIXEL_MODEL FIJI
"""

import sys
import tempfile
from pathlib import Path

from harness import time_command

images, labels, model, fiji = sys.argv[1:]
job = ("run", images, "--labels", labels, "--recipe", "paper", "--pixel-model", model)
with tempfile.TemporaryDirectory() as scratch:
    embedded_output, fiji_output = Path(scratch, "embedded"), Path(scratch, "fiji")
    cache = {"PYFIJIMORPH_CACHE": f"{scratch}/cache"}
    time_command("doctor", **cache)  # downloads are not timed
    timings = {
        "embedded, first ever run": time_command(*job, "-o", Path(scratch, "first"), **cache),
        "embedded": time_command(*job, "-o", embedded_output, **cache),
        "embedded, unchanged rerun": time_command(*job, "-o", embedded_output, **cache),
        "fiji": time_command(*job, "-o", fiji_output, "--fiji", fiji, **cache),
    }
    same = (embedded_output / "features.csv").read_bytes() == (
        fiji_output / "features.csv"
    ).read_bytes()
for name, (seconds, memory) in timings.items():
    print(f"{name:28}{seconds:9.1f} s{memory:7} MB")
print(f"Fiji takes {timings['fiji'].seconds / timings['embedded'].seconds:.1f} times as long.")
print(f"features.csv is {'the same' if same else 'DIFFERENT'} on the two engines.")
