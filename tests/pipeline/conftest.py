import shutil

import pytest
from support import write_task

from ferry.cli import main


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert main(["run", str(write_task(folder)), "--out", str(folder / "run")]) == 0
    return folder


@pytest.fixture
def finished(finished_once, tmp_path, monkeypatch):
    """The working folder, holding point.toml and its finished run in run/."""
    shutil.copytree(finished_once, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def ferry(capsys):
    """Run the command line. Return what it printed: to stdout if it should work, to stderr if it should fail."""

    def command(*arguments, fails=False):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert status == int(fails), printed.err
        return printed.err if fails else printed.out

    return command
