"""The turned square of a picture that a network is shown."""

import math
from typing import NamedTuple, Protocol, overload

import numpy as np

from .arrays import Array, Image

BODY_MARGIN = 1.25
"""The landmark network was trained on squares this much wider than the circle around the body."""
REGION_M = 2.3
"""The side of an adult's region, which turns pixels into rough metres."""


class Unconverted(Protocol):
    """A picture that is not held as RGB. It gives the colours of the parts that are asked for."""

    @property
    def shape(self) -> tuple[int, ...]:
        """As an `Image`'s."""

    def __getitem__(self, rows_and_columns: tuple[Array, Array], /) -> Array: ...

    def __array__(self) -> Image: ...

    def cut(self, affine: Array, size_px: int, extend_edges: bool) -> Image:
        """As one of `Crops`."""


Pixels = Image | Unconverted


class Region(NamedTuple):
    """A rotated square region of interest, centred on `x_px` and `y_px`."""

    x_px: float
    y_px: float
    side_px: float
    turn_rad: float = 0.0
    """The square's rotation, clockwise as the picture is seen."""

    @classmethod
    def around_body(cls, hips_px: Array, top_px: Array) -> "Region":
        """A person's region, from their hips' centre and the point above the head on the circle that holds them."""
        dx, dy = top_px - hips_px
        return cls(float(hips_px[0]), float(hips_px[1]), 2 * BODY_MARGIN * math.hypot(dx, dy), math.atan2(dx, -dy))

    @property
    def R_image_region(self) -> Array:
        c = math.cos(self.turn_rad)
        s = math.sin(self.turn_rad)
        return np.array([[c, -s], [s, c]])

    def to_pixels(self, shares: Array) -> Array:
        """(..., 2) positions in the square, from 0 to 1, to pixels of the picture."""
        return np.asarray((shares - 0.5) * self.side_px @ self.R_image_region.T + (self.x_px, self.y_px))

    def to_shares(self, pixels: Array) -> Array:
        """The inverse of `to_pixels`."""
        return np.asarray((pixels - (self.x_px, self.y_px)) @ self.R_image_region / self.side_px + 0.5)

    def affine(self, size_px: int) -> Array:
        """(2, 3) the affine map from a pixel of the crop to the picture."""
        return np.column_stack([self.R_image_region * self.side_px / size_px, self.to_pixels(np.zeros(2))])

    @overload
    def crop(self, image: Image, size_px: int, *, extend_edges: bool) -> "Crops": ...

    @overload
    def crop(self, image: Unconverted, size_px: int, *, extend_edges: bool) -> Array: ...

    def crop(self, image: Pixels, size_px: int, *, extend_edges: bool) -> "Array | Crops":
        """A network's batch of one."""
        if not isinstance(image, np.ndarray):
            return image.cut(self.affine(size_px), size_px, extend_edges)[None]
        return Crops(image, self.affine(size_px)[None], (size_px, size_px), extend_edges)


class Crops(NamedTuple):
    """Parts of one picture, not yet cut out: a back end with a GPU cuts them there."""

    image: Image
    """The picture. Do not change it while more crops may be asked for: a GPU keeps the first copy sent."""
    affines: Array
    """(n, 2, 3) from a pixel of each crop to the picture. Whole numbers are pixel centres in both."""
    size_px: tuple[int, int]
    extend_edges: bool
    """Whether beyond the picture is the edge's own colour, or black."""

    def pixels(self) -> Array:
        """(n, height, width, 3) the crops, cut out on the CPU with bilinear sampling."""
        return np.array([warped(self.image, affine, self.size_px, self.extend_edges) for affine in self.affines])


def warped(image: Array, affine: Array, size_px: tuple[int, int], extend_edges: bool, black: int = 0) -> Array:
    """`affine` goes from a pixel of the result to the image."""
    import cv2  # A machine that crops on its GPU may have none.

    border = cv2.BORDER_REPLICATE if extend_edges else cv2.BORDER_CONSTANT
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, affine, size_px, flags=flags, borderMode=border, borderValue=black)


def pixels_of(batch: Array | Crops) -> Array:
    return batch.pixels() if isinstance(batch, Crops) else batch
