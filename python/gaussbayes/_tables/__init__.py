"""Arrow streams in, and Arrow columns out: what `gaussbayes.arrow` and the command line share."""

from typing import TYPE_CHECKING

from .._support import require

if TYPE_CHECKING:
    import pyarrow
else:
    pyarrow = require("pyarrow", extra="arrow")
