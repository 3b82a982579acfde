"""Type aliases of the options. `cli.parameters` maps their names to command-line types."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.base import BaseEstimator

    from pyfijimorph.core.arrays import Array
    from pyfijimorph.core.image import Image
    from pyfijimorph.recipes.schema import Recipe

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]
Arrays: TypeAlias = "Array | Image | Sequence[Array | Image] | Mapping[str, Array | Image]"
Images: TypeAlias = "Paths | Arrays"
Table: TypeAlias = "PathLike | pd.DataFrame"
ImagesOrTable: TypeAlias = "Paths | Arrays | pd.DataFrame"
OneImage: TypeAlias = "PathLike | Array | Image"
Masks: TypeAlias = "PathLike | Arrays"
Labels: TypeAlias = "Table | pd.Series | Mapping[str, object] | Sequence[object] | Array"
RecipeLike: TypeAlias = "PathLike | Recipe"
Recipes: TypeAlias = "RecipeLike | Sequence[RecipeLike]"
Classifiers: TypeAlias = "str | BaseEstimator | Sequence[str | BaseEstimator]"
Names: TypeAlias = str | Sequence[str]
Answers: TypeAlias = Mapping[str, Any]
Settings: TypeAlias = Mapping[str, Any]
Channel: TypeAlias = int | str
Plane: TypeAlias = int | Literal["all"]
Coverage: TypeAlias = Literal["auto", "full", "window"]
Pairing: TypeAlias = Literal["paired", "unpaired"]
SharedIds: TypeAlias = Literal["same", "different"]
FijiChoice: TypeAlias = PathLike | Literal[False]
Scheduler: TypeAlias = Any  # an address, or a Dask client
