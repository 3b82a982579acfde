"""The `demo` job: `run` on synthetic images."""

import io
from pathlib import Path

from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.storage import write_atomically
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.run import RunMode, run_study
from pyfijimorph.options.groups import LabelOptions
from pyfijimorph.options.jobs import DemoOptions
from pyfijimorph.segment.synthetic import generate_tissue_field
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.study.labelling import attach_training_labels
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import Study

_DEMO_MODE = RunMode("demo", output_kind="demo")
_IMAGES_PER_CLASS = 12


@define_job(DemoOptions, _DEMO_MODE.summarise)
def demo(options: DemoOptions) -> Result:
    """Run the whole job on synthetic images, which it writes to the output's synthetic-images.

    Returns:
        The same tables as `run`.

    Raises:
        InputError: If an option is invalid, or `output` holds other files.
        SetupError: If Java or Fiji is unavailable.
    """
    recipe = resolve_recipe(options, options.recipe)
    with OutputDirectory(options.output, _DEMO_MODE.output_kind) as directory:
        image_directory = directory.path / "synthetic-images"
        _write_missing_images(image_directory)
    add_notice(
        "These images are synthetic: the figures show the software at work, "
        "and say nothing of tissue."
    )
    study = Study.from_inputs(image_directory, recipe, options)
    return run_study(attach_training_labels(study, LabelOptions()), options.output, _DEMO_MODE)


def _write_missing_images(directory: Path) -> None:
    from PIL import Image

    for seed in range(2 * _IMAGES_PER_CLASS):
        class_name = "malignant" if seed % 2 else "benign"
        path = directory / class_name / f"synthetic-{seed + 1:02}.png"
        if not path.exists():
            rgb, _ = generate_tissue_field(seed, atypia=seed % 2)
            buffer = io.BytesIO()
            Image.fromarray(rgb).save(buffer, "png")
            write_atomically(path, buffer.getvalue())
