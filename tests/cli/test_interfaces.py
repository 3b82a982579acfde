"""Every job, with every kind of input, gives the same results in the command line and the API."""

import dataclasses
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.cli.commands import app
from pyfijimorph.embedded.feature_names import list_default_features
from pyfijimorph.options.declaration import get_flag
from pyfijimorph.options.jobs import JOB_OPTIONS
from tests.helpers import needs_pytorch, save_ucsb_like_dataset
from tests.learn.helpers import make_feature_table

pytestmark = pytest.mark.xdist_group("interfaces")  # the tests share a trained classifier

LEARNING_OPTIONS = {"classifiers": "NaiveBayes", "folds": 3}
RUN_OPTIONS = {"recipe": "rats", **LEARNING_OPTIONS}
# These take minutes, so they run once here. Their own tests call them through the API.
CLI_ONLY_JOBS = ("train_nuclei", "train_cells", "reproduce")


class JobCall(NamedTuple):
    inputs: tuple
    options: dict
    output_suffix: str | None = ""  # None if the job has no output


@pytest.fixture(scope="module")
def inputs(study, tmp_path_factory):
    """A directory with a trained classifier, its table in each format, and other jobs' inputs."""
    directory = tmp_path_factory.mktemp("inputs")
    table = pfm.train(study / "images", directory / "model", **RUN_OPTIONS).features
    table.to_csv(directory / "table.tsv", sep="\t", index=False)
    table.to_excel(directory / "table.xlsx", index=False)
    make_feature_table().to_csv(directory / "one.csv", index=False)
    make_feature_table(seed=1).to_csv(directory / "two.csv", index=False)
    (directory / "measure.ijm").write_text('run("Measure");')
    (directory / "points.csv").write_text("image,x,y,class\n00.png,20,20,a\n00.png,110,110,b")
    save_ucsb_like_dataset(directory / "ucsb")
    feature_names = list_default_features(False)
    rows = np.random.default_rng(0).integers(0, 100, (40, len(feature_names)))
    lines = [
        "@relation segment",
        *(f"@attribute {name} numeric" for name in feature_names),
        "@attribute class {nucleus,background}",
        "@data",
        *(
            f"{','.join(map(str, row))},{'nucleus' if row[0] < 50 else 'background'}"
            for row in rows
        ),
    ]
    (directory / "data.arff").write_text("\n".join(lines))
    return directory


def list_calls(study, inputs):
    """Return, for each job, a call for each kind of input that it takes."""
    images = study / "images"
    image = images / "benign" / "00.png"
    masks = study / "masks"
    model = inputs / "model"
    csv = model / "features.csv"
    arff = model / "features.arff"
    tables = [csv, arff, inputs / "table.tsv", inputs / "table.xlsx"]
    explorer_model = model / "weka" / "NaiveBayes.model"
    pixel_options = {"annotations": masks, "pixels": 99, "trees": 2}
    measure_only = {"recipe": "rats", "classifiers": "none"}
    return {
        "run": [
            JobCall((images,), RUN_OPTIONS),
            JobCall((image,), measure_only),
            JobCall((images / "*" / "0[01].png",), measure_only),
        ],
        "train": [
            JobCall((images,), RUN_OPTIONS),
            JobCall((csv,), LEARNING_OPTIONS),
            JobCall((arff,), LEARNING_OPTIONS),
        ],
        "evaluate": [
            *(JobCall((table,), LEARNING_OPTIONS) for table in tables),
            JobCall((inputs / "one.csv",), {**LEARNING_OPTIONS, "test": inputs / "two.csv"}),
        ],
        "predict": [
            JobCall((model, image), {}),
            JobCall((model / "classifier.pfm", csv), {}),
            JobCall((explorer_model, arff), {}),
            JobCall((explorer_model, image), {"recipe": "rats"}),
        ],
        "repeat": [JobCall((model,), {}), JobCall((model / "run.json",), {})],
        "preview": [JobCall((image,), {"recipe": "rats", "vary": "rats.objects"}, ".png")],
        "compare": [JobCall((images,), {**RUN_OPTIONS, "vary": "rats.objects"})],
        "score": [
            JobCall((image,), {"truth": masks, "recipes": "rats"}),
            JobCall((model / "labels",), {"truth": masks}),
        ],
        "train_pixels": [
            JobCall((images,), pixel_options, ".model"),
            JobCall((inputs / "data.arff",), {"trees": 2}, ".model"),
        ],
        "train_nuclei": [JobCall((image,), {"annotations": masks, "steps": 50})],
        "train_cells": [JobCall((image,), {"annotations": inputs / "points.csv", "steps": 50})],
        "macro": [JobCall((inputs / "measure.ijm", image), {})],
        "pearson": [JobCall((inputs / "one.csv",), {"columns": "a"})],
        "slide": [JobCall((image,), {"classifier": model}), JobCall((image,), {"recipe": "rats"})],
        "reproduce": [JobCall((inputs / "ucsb",), {})],
        "demo": [JobCall((), RUN_OPTIONS)],
        "doctor": [JobCall((), {}, None)],
    }


def run_in_cli(job_name, call, output_arguments):
    arguments = [job_name.replace("_", "-"), *call.inputs]
    for name, value in call.options.items():
        arguments += [get_flag(JOB_OPTIONS[job_name], name), value]
    for output in output_arguments:
        arguments += ["-o", output]
    assert not app(list(map(str, arguments)), standalone_mode=False), arguments


def assert_same_output(cli_output, api_output):
    if api_output.is_file():
        assert cli_output.read_bytes() == api_output.read_bytes()
        return
    cli_result = pfm.Result(cli_output)
    api_result = pfm.Result(api_output)
    assert api_result.tables
    assert cli_result.tables == api_result.tables
    for name in api_result.tables:
        pd.testing.assert_frame_equal(cli_result.table(name), api_result.table(name), obj=name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "job_name",
    [
        pytest.param(name, marks=needs_pytorch) if name in ("train_nuclei", "train_cells") else name
        for name in JOB_OPTIONS
    ],
)
def test_job_reads_every_option_and_matches_in_cli_and_api(
    job_name, study, inputs, tmp_path, monkeypatch
):
    options_class = JOB_OPTIONS[job_name]
    accessed_names = set()

    def record_access(options, name):
        # This caller reads every option, to record or reject it, which isn't using it.
        if sys._getframe(1).f_code.co_name != "get_explicit_options":
            accessed_names.add(name)
        return object.__getattribute__(options, name)

    monkeypatch.setattr(options_class, "__getattribute__", record_access, raising=False)
    job = getattr(pfm, job_name)
    for index, call in enumerate(list_calls(study, inputs)[job_name]):
        if call.output_suffix is None:
            run_in_cli(job_name, call, [])
            assert job(*call.inputs, **call.options)
            continue
        cli_output = tmp_path / f"cli{index}{call.output_suffix}"
        api_output = tmp_path / f"api{index}{call.output_suffix}"
        run_in_cli(job_name, call, [cli_output])
        if job_name in CLI_ONLY_JOBS:
            assert pfm.Result(cli_output).tables
            continue
        job(*call.inputs, api_output, **call.options)
        assert_same_output(cli_output, api_output)
        if "pixels" in call.options:  # `overwrite` is read only if the model exists
            job(*call.inputs, api_output, **call.options, overwrite=True)
    assert {option.name for option in dataclasses.fields(options_class)} <= accessed_names
