"""The one exception that reaches users."""

from __future__ import annotations


class RtError(Exception):
    """A refusal or failure whose text says what is wrong and what to do about it."""


# What Python raises where stored data is not as we wrote it.
WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
