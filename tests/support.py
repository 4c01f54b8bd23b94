"""Data and independent solvers that several test files use."""

from pathlib import Path

import pandas as pd
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared_frame(name):
    """A public data set from the optional folder beside the checkout."""
    path = SHARED_DATA / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{name}.csv is not beside the checkout")
    return pd.read_csv(path)


def shared_data(name):
    """X (a frame) and y of the complete rows."""
    frame = shared_frame(name).dropna()
    return frame.drop(columns="target"), frame["target"].to_numpy()


def scip_optimum(program, path):
    """Write the program to `path`, and let SCIP read and solve the file."""
    scip = pytest.importorskip("pyscipopt").Model()
    scip.hideOutput()
    program.write(path)
    scip.readProblem(str(path))
    scip.setParam("limits/gap", 1e-7)
    scip.setParam("limits/time", 120)
    scip.optimize()
    assert scip.getStatus() in ("optimal", "gaplimit")
    return scip.getObjVal()
