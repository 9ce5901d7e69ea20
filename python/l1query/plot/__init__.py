"""Pictures of results, as Matplotlib figures. This needs the `plot` extra.

A figure shows itself as the last value of a notebook cell, and `figure.savefig(path)` writes it.
"""

from .._errors import needs_extra

with needs_extra("plot", "matplotlib"):
    from ._charts import accuracy, examples
    from ._explanation import explanation
    from ._panels import Figure
    from ._sheet import sheet

__all__ = ["Figure", "accuracy", "examples", "explanation", "sheet"]
