import subprocess
import sys

import pytest

from adjoint.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in `tmp_path`, and forgets the modules that it imports from there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run
