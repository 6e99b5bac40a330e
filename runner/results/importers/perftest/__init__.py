"""Logs of perftest: ib_write_bw, ib_send_lat and their kin."""

from runner.results.importers.importer import Importer
from runner.results.importers.perftest.json_log import PerftestJson
from runner.results.importers.perftest.run import PROGRAM
from runner.results.importers.perftest.text import FAILURE, PerftestText

IMPORTERS = [
    Importer(
        name="perftest",
        text=PerftestText,
        json=PerftestJson,
        json_containers=(("test_info",), ("results",)),
        program=PROGRAM,
        failure=FAILURE.pattern,
    )
]
