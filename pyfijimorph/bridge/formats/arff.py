"""Conversion between DataFrames, Weka datasets and ARFF text."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd

from pyfijimorph.bridge import weka
from pyfijimorph.bridge.instances import Dataset
from pyfijimorph.core.errors import InputError
from pyfijimorph.io.tables.files import get_table_suffix, read_table_text

# Part of the stored format: `read_arff` finds the groups by this exact text.
_GROUPS_COMMENT = "% Rows of one patient, which cross-validation should keep together: "
_ESCAPES = str.maketrans(
    {"\\": "\\\\", "'": "\\'", '"': '\\"', "%": "\\%", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
)


def to_dataset(table: pd.DataFrame) -> Dataset:
    """Convert `table` to a Weka dataset with (rows, columns) float64 values.

    Categorical columns become nominal attributes, in category order. Missing values are NaN.
    """
    nominal_values: list[list[str] | None] = []
    columns = []
    for _, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            nominal_values.append([str(category) for category in column.cat.categories])
            columns.append(column.cat.codes.where(column.notna()))
        else:
            nominal_values.append(None)
            columns.append(column)
    return Dataset([str(name) for name in table], nominal_values, np.array(columns, float).T)


def to_arff(table: pd.DataFrame, relation: str, groups: pd.Series | None = None) -> str:
    """Format `table` as ARFF. All names are quoted, so commas, `%` and `?` stay literal.

    Args:
        table: Numeric and categorical columns.
        relation: The relation name.
        groups: The group of each row. Weka would use an attribute as a feature, so they are
            written as numbers in a final comment.

    Returns:
        The ARFF text.
    """
    names, nominal_values, matrix = to_dataset(table)
    domains = [
        None if values is None else list(map(_quote_text, values)) for values in nominal_values
    ]
    lines = [f"@relation {_quote_text(relation)}", ""]
    for name, domain in zip(names, domains, strict=True):
        attribute_type = "numeric" if domain is None else "{" + ",".join(domain) + "}"
        lines.append(f"@attribute {_quote_text(name)} {attribute_type}")
    lines += ["", "@data"]
    for row in matrix.tolist():
        cells = [
            "?" if math.isnan(value) else domain[int(value)] if domain else repr(value)
            for value, domain in zip(row, domains, strict=True)
        ]
        lines.append(",".join(cells))
    if groups is not None:
        group_numbers = pd.factorize(groups, use_na_sentinel=False)[0] + 1
        lines.append(_GROUPS_COMMENT + " ".join(map(str, group_numbers)))
    return "\n".join(lines) + "\n"


def read_arff(path: Path) -> pd.DataFrame:
    """Parse the ARFF or XRFF file `path`, which may be gzipped, with Weka.

    Returns:
        A column for each attribute: float if numeric, categorical if nominal, and str if string.
        `attrs["relation"]` is the relation name. `attrs["groups"]` lists the group numbers that
        `to_arff` wrote, as strings, or is empty.

    Raises:
        InputError: The file is unreadable, too large or malformed.
    """
    text = read_table_text(path)
    if is_xrff := get_table_suffix(path) == ".xrff":
        text = _strip_doctype(text, path.name)
    dataset, relation, string_columns = weka.read_arff(text, path.name, is_xrff=is_xrff)
    names, nominal_values, matrix = dataset
    table = pd.DataFrame(matrix.reshape(-1, len(names)), columns=names)
    for name, categories in zip(names, nominal_values, strict=True):
        if categories is not None:
            table[name] = pd.Categorical.from_codes(table[name].fillna(-1).astype(int), categories)
    groups = text.partition(f"\n{_GROUPS_COMMENT}")[2].partition("\n")[0].split()
    table.attrs.update(relation=relation, groups=groups)
    return table.astype(dict.fromkeys(string_columns, str))


def _strip_doctype(xml: str, file_name: str) -> str:
    """Return the root element of `xml`, so that Java's parser loads no external entity."""
    if not (root := re.search(r"<dataset[\s>]", xml)):
        raise InputError(f"{file_name} is not an XRFF file: it has no <dataset> element.")
    return xml[root.start() :]


def _quote_text(text: str) -> str:
    return "'" + text.translate(_ESCAPES) + "'"
