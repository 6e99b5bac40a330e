"""The options that subcommands share."""

import pytest

from runner.cli.parser import Listed, Parser


@pytest.mark.parametrize(
    ("arguments", "value"),
    [("", "all_reduce"), ("--operation a", "a"), ("--operation a,b --operation c", "a,b,c")],
)
def test_a_list_gains_from_being_repeated(arguments, value):
    parser = Parser("predict", None)
    parser.add_argument("--operation", action=Listed, default="all_reduce")
    assert parser.parse(arguments.split()).operation == value
