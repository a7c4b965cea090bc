"""One scale for all of a dataset's float and 16-bit images, so that their brightness can be compared."""

import numpy as np

from bench.data.preprocess import usual_white
from bench.system.errors import UserError

LEVELS = np.dtype([("bits", np.int8), ("extremes", np.float64, (2,)), ("bulk", np.float64, (2,))])
"""Of one image. `bits` is 0 for an 8-bit one, and `bulk` is without the outermost thousandth at each end."""
WHOLE, FLOAT = 16, 32
MOST_VALUES = 1 << 16
OUTLYING = 2
"""Times the span of the bulk. Values further out are hot pixels or stand for "no data", and are clipped."""


def levels_of(values: np.ndarray) -> np.ndarray:
    is_float = values.dtype.kind == "f"
    finite = values[np.isfinite(values)] if is_float else values.ravel()
    finite = finite if len(finite) else np.zeros(1)
    some = finite[:: len(finite) // MOST_VALUES + 1].astype(np.float64)
    bulk = np.quantile(some, [0.001, 0.999], method="nearest")
    return np.array((FLOAT if is_float else WHOLE, (finite.min(), finite.max()), bulk), LEVELS)


def brightness_range(levels: np.ndarray) -> tuple[float, float] | None:
    """Black and white for the images that these are the `LEVELS` of. None if all have 8 bits."""
    deep = levels[levels["bits"] > 0]
    if not len(deep):
        return None
    peaks = [deep["extremes"][deep["bits"] == bits, 1].max(initial=-np.inf) for bits in (FLOAT, WHOLE)]
    if 0 < 100 * peaks[0] < peaks[1]:
        raise UserError(
            f"The data mixes float images, which reach {peaks[0]:g}, with 16-bit ones, which reach {peaks[1]:g}. "
            "No one scale suits both: save them all in one form."
        )
    low, high = deep["bulk"][:, 0].min(), deep["bulk"][:, 1].max()
    least, most, reach = deep["extremes"][:, 0].min(), deep["extremes"][:, 1].max(), OUTLYING * (high - low) or np.inf
    black, white = float(least if low - least <= reach else low), float(most if most - high <= reach else high)
    if len(deep) < len(levels):
        # Beside 8-bit photos, which are not stretched either.
        black, white = min(black, 0.0), float(usual_white(white, peaks[0] > peaks[1]))
    return black, white if white > black else black + 1
