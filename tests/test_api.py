"""The public API: its explicit list, signatures, docstrings and types."""

import inspect
import re
import subprocess
import sys

import pytest

import pyfijimorph as pfm
from pyfijimorph.options.declaration import iter_options
from pyfijimorph.options.jobs import JOB_OPTIONS
from tests.helpers import ROOT

REFERENCE = (ROOT / "docs" / "reference" / "python.md").read_text("utf-8")
PUBLIC_MEMBERS = {
    name: re.findall(r"\w+", members)
    for name, members in re.findall(
        r"::: pyfijimorph\.(\w+)\n(?: +options:\n +members: \[(.*)\])?", REFERENCE
    )
}
PUBLIC_NAMES = [
    *PUBLIC_MEMBERS,
    *(f"{name}.{member}" for name, members in PUBLIC_MEMBERS.items() for member in members),
]


def test_reference_lists_exactly_the_exported_names():
    assert sorted(PUBLIC_MEMBERS) == sorted(pfm.__all__)


@pytest.mark.parametrize("name", sorted(set(PUBLIC_NAMES) - {"PyfijimorphError"}))
def test_public_docstring_describes_parameters_and_return_value(name):
    public_object = pfm
    for part in name.split("."):
        public_object = getattr(public_object, part)
    docstring = inspect.getdoc(public_object)
    assert docstring
    if not callable(public_object):  # a property
        return
    signature = inspect.signature(public_object)
    for parameter in signature.parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.name == "self" or re.search(rf" \*?{parameter.name}: ", docstring)
    if not inspect.isclass(public_object) and signature.return_annotation not in (None, "None"):
        assert "\nReturns:\n" in docstring


@pytest.mark.slow
def test_mypy_rejects_misspelt_or_mistyped_option(tmp_path):
    (tmp_path / "job.py").write_text(
        "import pyfijimorph as pfm\n"
        "pfm.run('images', 'out', recipe='nuclei', folds=5).report.open()\n"
        "pfm.run('images', 'out', fold=5)\n"
        "pfm.evaluate('a.csv', labels='b.csv')\n"
        "pfm.slide('a.svs', 'out', workers='two')\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "job.py"]
    stdout = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"job\.py:(\d): error", stdout) == ["3", "4", "5"], stdout
    assert 'did you mean "folds"' in stdout
    assert (ROOT / "pyfijimorph" / "py.typed").exists()


@pytest.mark.parametrize("job_name", JOB_OPTIONS)
def test_job_signature_equals_its_options(job_name):
    option_names = [option.name for option, _ in iter_options(JOB_OPTIONS[job_name])]
    assert list(inspect.signature(getattr(pfm, job_name)).parameters) == option_names


def test_job_rejects_unknown_keyword():
    with pytest.raises(TypeError, match=r"slide .*'colour'"):
        pfm.slide("a.svs", "out", colour="red")
