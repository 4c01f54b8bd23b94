import subprocess
import sys

import numpy as np
import pytest

from sklearn_mathprog._programs.builder import ProgramBuilder, numbered
from tests.support import scip_optimum

AWKWARD = ["a b", "a_b", "a\nb", "é", "e", "'\"$", "", "<= 3", "x" * 300, "x" * 301, "温度", "湿度"]


def nearest_whole_numbers(entry=1.0):
    """Minimise 7 + sum (x - 0.75)^2 over whole numbers whose sum is at most 2."""
    builder = ProgramBuilder()
    x = builder.variables(numbered("w", AWKWARD), cost=-1.5, lower=-3, upper=3, integer=True)
    builder.quadratic(2.0, x)
    builder.rows((np.full((1, len(x)), entry), x), upper=2 * entry)
    return builder.build(offset=7 + 0.75**2 * len(x))


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
def test_any_name_stays_a_distinct_harmless_name(tmp_path, suffix):
    optimum = scip_optimum(nearest_whole_numbers(), tmp_path / f"model{suffix}")
    assert optimum == pytest.approx(7 + 2 * 0.25**2 + (len(AWKWARD) - 2) * 0.75**2)
    assert [path.name for path in tmp_path.iterdir()] == [f"model{suffix}"]


def test_bad_requests_write_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"\.mps"):
        nearest_whole_numbers().write(tmp_path / "model.txt")
    with pytest.raises(OSError, match="missing"):
        nearest_whole_numbers().write(tmp_path / "missing" / "model.lp")
    with pytest.raises(ValueError, match="too small"):
        nearest_whole_numbers(entry=1e-13).write(tmp_path / "model.lp")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_write_that_runs_out_of_room_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "model.mps"
    path.write_text("the old model")
    script = """
import resource, sys
from tests.core.test_export import nearest_whole_numbers
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
nearest_whole_numbers().write(sys.argv[1])
"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, path], capture_output=True, text=True
    )
    assert "OSError: Could not write" in done.stderr
    assert path.read_text() == "the old model"
