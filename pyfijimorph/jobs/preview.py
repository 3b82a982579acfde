"""The `preview` job: show one image after each step of a recipe."""

from pathlib import Path
from typing import TYPE_CHECKING

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.storage import write_atomically
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.execute.image_processing import render_step_previews
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.io.figures import FIGURE_METADATA, is_saved_figure
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.summary import Summary
from pyfijimorph.jobs.table_inputs import to_table_source
from pyfijimorph.options.jobs import PreviewOptions
from pyfijimorph.study.labelling import resolve_samples
from pyfijimorph.study.labels.resolver import LabelResolver
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _summarise_preview(_figure: "Figure", options: PreviewOptions) -> Summary:
    return Summary(outputs=[f"Preview: {options.output}"])


@define_job(PreviewOptions, _summarise_preview)
def preview(options: PreviewOptions) -> "Figure":
    """Show one image after each step, for tuning. A script gets the figure.

    Returns:
        A Matplotlib figure with one panel for each step or, with `vary`, for each value.

    Raises:
        InputError: If there is more than one image, `vary` is not a step's setting, or `output`
            is not a PNG or is a file other than an earlier preview.
        SetupError: If Java, Fiji or a required extra is unavailable.
    """
    from pyfijimorph.report.charts import plot_images
    from pyfijimorph.report.page import encode_figure

    study = _load_study(options)
    output_path = to_absolute_paths(options.output)[0] if options.output else None
    if output_path:
        _check_output_path(output_path)
    setting = options.vary or ""
    if (options.values and not setting) or setting.startswith(("input.", "learn.")):
        raise InputError(f"vary must name a step's setting, as STEP.NAME; received {setting!r}.")
    variants = study.recipe.variants(setting, options.values) if setting else {"": study.recipe}
    study.check_recipe()
    panels = []
    with ImageBatch(study) as batch:
        for value, recipe in variants.items():
            tasks = batch.create_tasks(recipe)
            for _, step_panels in batch.run_tasks(render_step_previews, tasks, "Previewing"):
                if setting:
                    title, final_image = step_panels[-1]
                    panels.append((f"{value}: {title.partition(': ')[2]}", final_image))
                else:
                    panels += step_panels
    figure = plot_images(panels)
    if output_path:
        content = encode_figure(figure, "png", dpi=170, metadata=FIGURE_METADATA)
        write_atomically(output_path, content)
    return figure


def _check_output_path(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise InputError(f"output must be a .png file; received {path.name}.")
    if path.exists() and not is_saved_figure(path):
        raise InputError(f"{path} exists and is not an earlier preview; name another file.")


def _load_study(options: PreviewOptions) -> Study:
    recipe = resolve_recipe(options, options.recipe, ["input", "steps"])
    study = Study.from_inputs(options.image, recipe, options)
    if len(study.images) > 1:
        is_one_file = len(set(study.images.values())) == 1
        hint = " samples of one file; choose with --series or --plane" if is_one_file else ""
        raise InputError(f"A preview takes one image; received {len(study.images)}{hint}.")
    label_sheet = None if options.labels is None else to_table_source(options.labels)
    if recipe.has_subimage_samples:
        return resolve_samples(study, LabelResolver(study.images, label_sheet, needs_classes=False))
    if label_sheet is not None:
        raise InputError("A preview needs --labels only for positions, and this recipe takes none.")
    return study
