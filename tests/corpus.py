"""Files in the shapes that machines have: small invented ones in samples/, and any real machines'."""

import os
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "samples"
CORPUS = Path(os.environ.get("QUIETCORE_CORPUS") or Path(__file__).parents[2] / "shared/corpus")


def each(pattern):
    """Parametrise a test's `path` with the files that match."""
    samples = sorted(SAMPLES.glob(pattern))
    assert samples, f"no sample matches {pattern}"
    paths = [*samples, *sorted(CORPUS.glob(pattern))]
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")
