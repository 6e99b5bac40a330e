import pytest


@pytest.fixture
def imported(call):
    def rows(*arguments):
        result = call("import", *arguments, "--out", "out", "--no-report")
        assert result.code == 0, result.err
        return result

    return rows
