"""The types that every layer shares. The three that can be anything come from the user."""

import os
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | os.PathLike[str]

# The user's name for a state or an action.
Label: TypeAlias = Any
# What the user's environment shows.
Observation: TypeAlias = Any
# The value of a keyword option, which is checked where it is used.
Option: TypeAlias = Any
