"""The kind of a feature or an object measurement, which determines how it may be combined."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

from pyfijimorph.core.errors import require_value

Quantity = Literal["count", "fraction", "length", "intensity", "coordinate", "ratio"]

# The denominators that every sample has, although they are not features.
PER_OBJECT = "objects"
PER_AREA = "area"


@dataclass(frozen=True)
class FeatureKind:
    """What a column measures.

    Args:
        quantity: "count" for a count or a total, which adds up over fields. "fraction" for a
            percentage or a score of `denominator`. "length" for a length or an area. "intensity"
            for a value in the unit of the stored pixels. "coordinate" for a position. "ratio" for
            any other number.
        denominator: The weight of a field when fields are pooled: the name of a feature, "objects"
            or "area". A fraction requires one.
        axis: "x" or "y", for a coordinate that must be translated with the origin.
        in_pixels: Whether a coordinate is in pixels even if the image has a pixel size.
        uses_intensity: Whether the value depends on a threshold of stored pixel values.
        channels: The one-based numbers of the channels that it is measured in, if they are known.

    Raises:
        PyfijimorphError: If `quantity` or `axis` is unknown, a fraction has no `denominator`, or
            a count has one.

    Example:
        >>> kind = pfm.FeatureKind("fraction", "Spot count")
    """

    quantity: Quantity
    denominator: str | None = None
    _: KW_ONLY
    axis: Literal["x", "y"] | None = None
    in_pixels: bool = False
    uses_intensity: bool = False
    channels: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        quantities = get_args(Quantity)
        allowed = f"one of {', '.join(quantities)}"
        require_value(self.quantity in quantities, "quantity", allowed, self.quantity)
        require_value(self.axis in ("x", "y", None), "axis", "x or y", self.axis)
        if self.quantity == "fraction":
            allowed = f'a feature, "{PER_OBJECT}" or "{PER_AREA}"'
            require_value(self.denominator, "A fraction's denominator", allowed, self.denominator)
        if self.is_additive:
            require_value(not self.denominator, "A count's denominator", "None", self.denominator)

    @property
    def is_additive(self) -> bool:
        """Whether the value of two fields together is the sum of their values."""
        return self.quantity == "count"

    @property
    def depends_on_size(self) -> bool:
        """Whether the value grows with the measured area."""
        return self.quantity in ("count", "coordinate")

    @property
    def depends_on_intensity(self) -> bool:
        """Whether the value changes if the stored pixel values are multiplied by a constant."""
        return self.quantity == "intensity" or self.uses_intensity


COUNT = FeatureKind("count")
LENGTH = FeatureKind("length")
INTENSITY = FeatureKind("intensity")
RATIO = FeatureKind("ratio")
X_COORDINATE = FeatureKind("coordinate", axis="x")
Y_COORDINATE = FeatureKind("coordinate", axis="y")
