import pytest

import hintfarm_cli


@pytest.fixture
def command(farm, capsys):
    def run(*words, server=farm.address):
        status = hintfarm_cli.run([*map(str, words), *(["--server", server] if server else ["--local"])])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file into the working folder, and return its name."""
    monkeypatch.chdir(tmp_path)

    def write_(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    return write_
