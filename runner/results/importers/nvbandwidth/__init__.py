"""Logs of nvbandwidth."""

from runner.results.importers.importer import Importer
from runner.results.importers.nvbandwidth.json_log import NvbandwidthJson
from runner.results.importers.nvbandwidth.run import PROGRAM
from runner.results.importers.nvbandwidth.text import NvbandwidthText

IMPORTERS = [
    Importer(
        name="nvbandwidth",
        text=NvbandwidthText,
        json=NvbandwidthJson,
        json_containers=(("nvbandwidth",), ("nvbandwidth", "testcases")),
        program=PROGRAM,
    )
]
