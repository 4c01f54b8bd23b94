"""Writing a `Program` as an MPS or LP file."""

import os
import re
import tempfile
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import highspy
import numpy as np
from scipy import sparse

from .highs_model import SMALLEST_ENTRY, checked, load
from .program import Program

_LAST_WORD = {".mps": b"ENDATA", ".lp": b"end"}
_LONGEST_NAME = 64


def write_program(program: Program, path: str | os.PathLike[str]) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in _LAST_WORD:
        raise ValueError(f"path must end in '.mps' or '.lp'; got {os.fspath(path)!r}.")
    _check_nothing_is_dropped(program)
    highs = load(program)
    for position, name in enumerate(harmless_names(program.names)):
        checked(highs.passColName(position, name), "name a variable")
    target = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "program" + suffix)
        failed = highs.writeModel(str(draft)) == highspy.HighsStatus.kError
        # HiGHS does not notice a full disk.
        if failed or not _ends_with(draft, _LAST_WORD[suffix]):
            raise OSError(f"Could not write the whole program to {os.fspath(path)!r}.")
        draft.replace(target)


def harmless_names(names: Iterable[str]) -> list[str]:
    """Distinct names that no reader takes for an operator, a number or a new line."""
    taken: dict[str, int] = {}
    for name in names:
        plain = "".join(
            c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
        )
        stem = candidate = re.sub(r"\W", "_", plain, flags=re.ASCII)[:_LONGEST_NAME]
        while candidate in taken:
            taken[stem] += 1
            candidate = f"{stem}_{taken[stem]}"
        taken[candidate] = 1
    return list(taken)


def _check_nothing_is_dropped(program: Program) -> None:
    """HiGHS drops tiny entries. That is rounding, unless their whole column is tiny."""
    for matrix in (program.rows, program.hessian):
        if matrix is None or matrix.nnz == 0:
            continue
        sizes = abs(sparse.coo_array(matrix))
        largest = sizes.max(axis=0).toarray().ravel()
        lost = (sizes.data <= SMALLEST_ENTRY) & (sizes.data > 1e-6 * largest[sizes.col])
        if lost.any():
            raise ValueError(
                f"The coefficients of {program.names[sizes.col[np.argmax(lost)]]!r} are too small "
                f"to export: entries up to {SMALLEST_ENTRY:g} would be lost. Scale the features."
            )


def _ends_with(path: Path, word: bytes) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 16, 0))
        return file.read().split()[-1:] == [word]
