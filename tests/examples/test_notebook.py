"""The notebook, in a real Jupyter kernel, whose event loop is running."""

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.docs import ROOT


@pytest.mark.faults
def test_it_plans_rehearses_and_analyzes(tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # A kernel that the user has installed may be another Python.
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.read(ROOT / "examples/checkout.ipynb", as_version=4)
    NotebookClient(notebook, timeout=240).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    plan, simulation, early, late, _, _, analysis = (output.data for output in outputs if "data" in output)
    for shown in (plan, simulation, early, late, analysis):
        assert "<svg" in shown["text/html"]
        assert len(shown["text/plain"]) < 1_500
    assert "Median days" in plan["text/plain"]
    assert "20 simulated runs" in simulation["text/plain"]
    assert "is running, and has no answer yet" in early["text/plain"]
    for shown in (late, analysis):
        assert "mean of 'new' is above that of 'old', on average over" in shown["text/plain"]
