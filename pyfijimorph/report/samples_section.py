"""The Samples section: a table row and a card for each sample, which open it in the viewer."""

from collections.abc import Mapping

import pandas as pd

from pyfijimorph.core.feature_table import Tables, get_scalar_features
from pyfijimorph.core.overlays import Thumbnail, draw_evidence, draw_scores, shrink_jpeg
from pyfijimorph.learn.novelty import is_untrusted
from pyfijimorph.learn.predictions import get_headline_row, get_probability_columns
from pyfijimorph.report.charts import EMPHASIS_COLOUR
from pyfijimorph.report.page import SampleView, Section
from pyfijimorph.report.sections import select_headline_rows
from pyfijimorph.store.run_record import RunRecord

_MAX_GALLERY_BYTES = 12_000_000  # Keeps the page quick to open and small enough to email.
_MAX_FEATURES = 8
_MAX_ROWS = 5000
_ID_COLUMNS = ["image", "class", "group"]


def build_samples_section(
    tables: Tables,
    thumbnails: Mapping[str, Thumbnail],
    record: RunRecord,
    class_colours: Mapping[str, str],
) -> Section:
    """Build the section that lists every sample.

    Args:
        tables: `features`, and any `images`, `predictions` and `metrics`.
        thumbnails: The thumbnail of each image, by name.
        record: The run record. `record.classifier` is set if a stored classifier was applied.
        class_colours: The hex colour of each class.
    """
    features = tables["features"].reset_index(drop=True)
    feature_names = get_scalar_features(features)
    rows = _build_sample_table(tables, record)
    sentences = ["Click an image to see it at full size."] if thumbnails else []
    if "predicted" in rows and record.classifier:
        sentences.append(
            "An untrusted sample is unlike those that the classifier learned from, so its "
            "probability says little; it still counts in any score. Only Ridge's probabilities are "
            "calibrated."
        )
    elif "predicted" in rows:
        sentences.append(
            "Each prediction is the headline classifier's, made while the sample was held out."
        )
    if len(feature_names) > _MAX_FEATURES:
        sentences.append(
            f"The table has {_MAX_FEATURES} of the features, and features.csv has them all."
        )
    if len(rows) > _MAX_ROWS:
        sentences.append(f"These are the first {_MAX_ROWS:,} of {len(rows):,} samples.")
    sentences += dict.fromkeys(thumbnail.legend for thumbnail in thumbnails.values())

    rows = rows[:_MAX_ROWS]
    jpegs = {name: thumbnails[name].jpeg for name in rows["image"] if name in thumbnails}
    sentences.append(_draw_classifier_overlays(jpegs, tables, record, class_colours))
    jpegs = _shrink_gallery(jpegs)
    cards = [
        _create_card(row, thumbnails[row["image"]], jpegs[row["image"]])
        for row in rows.to_dict("records")
        if row["image"] in thumbnails
    ]
    values = features[feature_names[:_MAX_FEATURES]].drop(columns=rows.columns, errors="ignore")
    text = " ".join(filter(None, sentences))
    return Section("Samples", text, [rows.join(values)], cards=cards, is_sample_list=True)


def _build_sample_table(tables: Tables, record: RunRecord) -> pd.DataFrame:
    """Return each sample's name, class, group, prediction and flags, as far as they exist."""
    rows = tables["features"].filter(_ID_COLUMNS).reset_index(drop=True)
    flag_columns = [tables["images"]["check"]] if "images" in tables else []
    if (predictions := tables.get("predictions")) is not None:
        if record.classifier:
            flag_columns += [
                ("untrusted: " + predictions["reason"]).where(is_untrusted(predictions), ""),
                predictions["in_training"].map({True: "it trained the classifier", False: ""}),
            ]
        else:
            headline = get_headline_row(tables["metrics"])
            predictions = select_headline_rows(predictions, headline)
            if headline["validation"] == "test":
                # The test cohort isn't in `features`; a negative index keeps it from joining them.
                predictions = predictions.set_axis(-1 - predictions.index)
                rows = predictions.filter(_ID_COLUMNS)
            else:
                predictions = predictions.set_axis(rows.index[rows["class"].notna()])
        rows = rows.join(predictions[["predicted", "probability"]])
        if "class" in rows:
            is_correct = rows["predicted"] == rows["class"].astype(object)
            outcomes = is_correct.map({True: "right", False: "wrong"})
            rows["call"] = outcomes.where(rows["class"].notna())
    flags = ["; ".join(filter(None, texts)) for texts in zip(*flag_columns, strict=True)]
    return rows.assign(flags=flags) if any(flags) else rows


def _create_card(row: Mapping[str, object], thumbnail: Thumbnail, jpeg: bytes) -> SampleView:
    """Create the card for a row of `_build_sample_table`."""
    values = {column: value for column, value in row.items() if pd.notna(value)}
    captions = [str(values[column]) for column in ("class", "group") if column in values]
    if "predicted" in values:
        captions.append(f"called {values['predicted']} ({values['probability']:.2f})")
    captions += [f"{count:,} {name}" for name, count in thumbnail.counts.items()]
    captions.append(thumbnail.caption)
    warnings = ["called wrongly"] if values.get("call") == "wrong" else []
    warnings.append(str(values.get("flags", "")))
    return SampleView(
        name=str(row["image"]),
        jpeg=jpeg,
        caption=", ".join(filter(None, captions)),
        warning="; ".join(filter(None, warnings)),
        stem=thumbnail.stem,
        class_name=str(values.get("class", values.get("predicted", ""))),
        legend=thumbnail.legend,
    )


def _draw_classifier_overlays(
    jpegs: dict[str, bytes], tables: Tables, record: RunRecord, class_colours: Mapping[str, str]
) -> str:
    """Draw any crop scores or tile evidence on `jpegs`, in place. Return their legend, or ""."""
    if "tiles" not in tables and "crop_scores" not in tables:
        return ""
    if record.classifier:
        positive = record.classifier.positive
    else:
        positive = get_headline_row(tables["metrics"])["positive"]
    other_colours = [colour for name, colour in class_colours.items() if name != positive]
    negative_colour = other_colours[0] if len(other_colours) == 1 else EMPHASIS_COLOUR
    colours = (negative_colour, class_colours[positive])
    legend = ""
    if "crop_scores" in tables:
        for name, rows in tables["crop_scores"].groupby("image"):
            if name in jpegs:
                scores = rows[get_probability_columns([positive])[0]].to_numpy()
                jpegs[name] = draw_scores(jpegs[name], rows[["x", "y"]].to_numpy(), scores, colours)
            legend = f"Each dot is a crop, in the colour of {positive} if it was scored so."
    if "tiles" in tables:
        columns = ["left", "top", "right", "bottom", f"evidence({positive})"]
        for name, rows in tables["tiles"].groupby("image"):
            if name in jpegs:
                scales = [tiles[columns].to_numpy() for _, tiles in rows.groupby("vector")]
                jpegs[name] = draw_evidence(jpegs[name], scales, colours)
            legend = (
                f"Under each image is its map of tiles. Those in the colour of {positive} speak "
                "for it and the others against, the more the deeper the colour."
            )
    return legend


def _shrink_gallery(jpegs: dict[str, bytes]) -> dict[str, bytes]:
    """Downscale `jpegs` so that their total size is about `_MAX_GALLERY_BYTES` at most."""
    size_ratio = sum(map(len, jpegs.values())) / _MAX_GALLERY_BYTES
    if size_ratio <= 1:
        return jpegs
    return {name: shrink_jpeg(jpeg, size_ratio**-0.5) for name, jpeg in jpegs.items()}
