import pytest
from click.testing import CliRunner
from sklearn.datasets import load_wine

from kcml_framework.cli import main


@pytest.fixture
def wine(tmp_path, monkeypatch):
    """A third of the wine data, also saved as wine.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    data = load_wine(as_frame=True)
    X, y = data.data.iloc[::3, :6], data.target_names[data.target[::3]]
    X.assign(bottle=[f"b{row}" for row in X.index], cultivar=y).to_csv("wine.csv", index=False)
    return X, y


@pytest.fixture
def kcml(wine):
    """Run a command line, and check its exit status and that no exception escaped."""

    def run(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
