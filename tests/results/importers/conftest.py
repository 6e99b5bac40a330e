import pytest


@pytest.fixture
def imported(call, tmp_path):
    def run(content, *more):
        (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return call("import", "log", "--out", "out", "--no-report", *more)

    return run
