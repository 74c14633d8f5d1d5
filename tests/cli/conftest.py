import shlex

import pytest

from transfer_cvx.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, checks its exit status and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        code = main(shlex.split(line))
        output = capsys.readouterr()
        assert code == status, output.err
        return output

    return run
