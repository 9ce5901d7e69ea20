"""Turning what callers pass into plain arrays and lists, or refusing it."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._images import pillow_images, read_pictures

Label: TypeAlias = int | str | float | np.integer[Any]
Labels: TypeAlias = Label | Iterable[Label]
Floats: TypeAlias = NDArray[np.float64]

# The types that the core reads in place.
_NATIVE = frozenset(np.dtype(code) for code in ("f8", "f4", "?", "u1", "u2", "i2", "i4", "i8"))
# These have `__float__`, but it parses, drops a part, or gives a count of ticks.
_FLOATS_IN_NAME_ONLY = (np.flexible, complex, np.complexfloating, np.ndarray, np.datetime64, np.timedelta64)


def as_array(value: object, name: str) -> NDArray[Any]:
    """`value` as an array of real numbers, in the type that it came in."""
    if type(value) is not np.ndarray:
        value = read_pictures(value)
        _refuse_misreadable(value, name)
        value = _with_nan(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its parts differ in length ({error})") from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind != "O":
        kind = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}.get(array.dtype.kind, array.dtype)
        raise TypeError(f"{name} must hold real numbers, not {kind}")
    # A table whose columns differ in type arrives as objects.
    for place, item in np.ndenumerate(array):
        if isinstance(item, _FLOATS_IN_NAME_ONLY) or not hasattr(item, "__float__"):
            where = f"{name}{list(place)}" if place else "it"
            raise TypeError(f"{name} must hold real numbers, but {where} is a {type(item).__name__}")
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None


def _with_nan(value: Any) -> Any:
    """A frame of pandas' nullable numbers with NaN for the missing, as a series has. Anything else as it is."""
    kinds = getattr(value, "dtypes", None) if hasattr(value, "columns") and hasattr(value, "isna") else None
    is_nullable = kinds is not None and any(not isinstance(kind, np.dtype) for kind in kinds)
    if kinds is not None and is_nullable and all(kind.kind in "biuf" for kind in kinds):
        return value.to_numpy(np.float64, na_value=np.nan)
    return value


def _refuse_misreadable(value: object, name: str) -> None:
    if type(value).__module__.startswith("scipy.sparse"):
        raise TypeError(f"{name} is a sparse matrix: pass {name}.toarray()")
    if isinstance(value, list | tuple):
        if value and isinstance(value[0], list | tuple | np.ndarray):
            for part in value:
                _refuse_misreadable(part, name)
    elif is_lazily_masked(value) or (isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False))):
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost: fill it, or pass its mask as mask= or weights="
        )


def is_lazily_masked(value: object) -> bool:
    """Whether it is a Dask array of masked chunks, which NumPy would read without their masks."""
    return hasattr(value, "chunks") and hasattr(getattr(value, "_meta", None), "filled")


def check_paired(first: object, second: object, names: tuple[str, str], *, broadcast: bool = False) -> None:
    """Refuse two pandas objects whose rows are labelled differently, since rows are paired by position.

    With `broadcast`, all the axes that they share from the last one back are compared.
    """
    both = [getattr(value, "axes", None) for value in (first, second)]
    if not all(isinstance(axes, list) and axes and hasattr(axes[0], "equals") for axes in both):
        return
    for one, other in zip(*(axes[::-1] if broadcast else axes[:1] for axes in both if axes), strict=False):
        if len(one) == len(other) and not one.equals(other):
            raise ValueError(
                f"{names[0]} and {names[1]} have different pandas indexes, so their values may not belong together. "
                f"Align them first, or pass {names[1]}.to_numpy() to pair them by position"
            )


def check_tables(A: object, b: object, weights: object) -> None:
    """`check_paired` for the arguments of `lad`. The core calls this unless they are all arrays."""
    check_paired(A, b, ("A", "b"))
    check_paired(A, weights, ("A", "weights"))
    check_paired(b, weights, ("b", "weights"), broadcast=getattr(b, "ndim", 1) == getattr(weights, "ndim", 1))


def as_real(value: object, name: str) -> NDArray[Any]:
    """`value` as an array that the core can read. The core calls this for anything that it cannot."""
    array = as_array(value, name)
    if array.dtype in _NATIVE and array.flags.aligned:
        return array
    # The smallest type that loses nothing.
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def as_mask(mask: object) -> NDArray[Any] | None:
    """`mask` as an array of bools."""
    if mask is None:
        return None
    array = as_array(mask, "mask")
    if pillow_images(mask):
        array = np.where(array == 255, 1, array)
    if array.dtype.kind != "b" and not ((array == 0) | (array == 1)).all():
        raise ValueError("mask must hold True or 1 where a coordinate counts, and False or 0 elsewhere")
    return array.astype(np.bool_, copy=False)


def as_labels(labels: Labels) -> list[Any]:
    """One label or several as a list. The core checks each."""
    listed = labels.tolist() if hasattr(labels, "tolist") else labels
    return list(listed) if isinstance(listed, Iterable) and not isinstance(listed, str | bytes) else [listed]


def as_stacks(bases: object) -> list[NDArray[Any]]:
    """`bases` as arrays of shape (n, r, *shape)."""
    if isinstance(bases, Iterable) and not hasattr(bases, "shape") and not isinstance(bases, str | bytes):
        return [as_array(basis, f"bases[{at}]")[np.newaxis] for at, basis in enumerate(bases)]
    if isinstance(bases, np.ndarray) and bases.dtype.kind == "O" and bases.ndim == 1:
        return as_stacks(list(bases))
    return [stack for stack in [as_array(bases, "bases")] if stack.shape[:1] != (0,)]


def sample_labels(X: object, y: Labels, names: tuple[str, str] = ("X", "y")) -> list[Any]:
    """`y` as a list with a label for each sample of `X`."""
    check_paired(X, y, names)
    labels = as_labels(y)
    for label in {type(label): label for label in labels}.values():
        if isinstance(label, bool) or not isinstance(label, int | str | float | np.integer | np.floating):
            raise TypeError(f"{names[1]} must be a flat sequence of ints or strings, but it holds {label!r}")
        if isinstance(label, float | np.floating):
            return sample_labels(X, [_whole(label, names[1]) for label in labels], names)
    return labels


def _whole(label: Any, name: str) -> Any:
    if not isinstance(label, float | np.floating):
        return label
    if not (float(label).is_integer() and abs(float(label)) < 2**53):
        raise TypeError(f"{name} must be a flat sequence of ints or strings, but it holds {label!r}")
    return int(label)
