"""RtError, whose text is meant for users, and the message for any other exception."""

from __future__ import annotations


class RtError(Exception):
    """A refusal or failure whose text says what is wrong and what to do about it."""


# What Python raises where stored data is not as we wrote it.
WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
# The same, and what else a mistake in our own code raises.
UNEXPECTED = (*WRONG_SHAPE, AssertionError, ImportError, NameError, RuntimeError, StopIteration)
OWN_FAULT = "stopped at an unexpected error. Please report it as a fault of quietcore.linux, with this traceback:"


def own_fault(error: BaseException) -> str:
    """Return the message for an error that no input should cause, with its traceback."""
    import traceback

    return f"{OWN_FAULT}\n{''.join(traceback.format_exception(type(error), error, error.__traceback__)).rstrip()}"
