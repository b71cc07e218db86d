"""Names for the array types in annotations."""

from typing import Any

from numpy.typing import NDArray

Floats = NDArray[Any]
Integers = NDArray[Any]
Flags = NDArray[Any]
