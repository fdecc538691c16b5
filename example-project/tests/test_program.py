"""Test the example that the `branch` skill quotes."""

import runpy
from pathlib import Path


def test_the_quoted_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/name_a_branch.py"))
    assert capsys.readouterr().out == "fix/SHOP-12-cart-loses-items\n"
