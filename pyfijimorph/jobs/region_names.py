"""One spelling for each region's name, across the images of a study."""

import pandas as pd

from pyfijimorph.bridge.formats.shapes import strip_duplicate_suffix
from pyfijimorph.core.errors import format_list
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice


def unify_region_names(
    regions: pd.DataFrame, objects: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both tables with one spelling for each name in their column `region`.

    "stroma" becomes "Stroma". An image's only "Tumor-1" becomes "Tumor" if others have that name.
    """
    keys = set(regions["region"].map(normalize_name))
    stems = regions["region"].map(strip_duplicate_suffix)
    stem_keys = stems.map(normalize_name)
    is_renamed = stem_keys.isin(keys) & (stems != regions["region"])
    is_repeated = pd.concat([regions["image"], stem_keys], axis=1).duplicated(keep=False)
    if separate_names := sorted(set(regions["region"][is_renamed & is_repeated])):
        add_notice(
            f"These are regions of their own: {format_list(separate_names)}. To merge them, give "
            "them one name."
        )
    names = stems.where(is_renamed & ~is_repeated, regions["region"])
    spellings = names.groupby(names.map(normalize_name))
    names = spellings.transform(lambda variants: variants.mode().iloc[0])
    if "region" in objects:
        index = ["image", "region"]
        new_names = names.set_axis(pd.MultiIndex.from_frame(regions[index]))
        object_names = new_names.reindex(pd.MultiIndex.from_frame(objects[index].astype(object)))
        objects = objects.assign(region=object_names.to_numpy())
    return regions.assign(region=names), objects
