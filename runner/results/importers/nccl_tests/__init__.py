"""Logs of nccl-tests, and of its port rccl-tests."""

from runner.results.importers.importer import Importer
from runner.results.importers.nccl_tests.json_log import NcclJson
from runner.results.importers.nccl_tests.records import RecordCsv, RecordJson
from runner.results.importers.nccl_tests.run import PROGRAM
from runner.results.importers.nccl_tests.text import FAILURE, NcclText

IMPORTERS = [
    Importer(
        name="nccl-tests",
        text=NcclText,
        json=NcclJson,
        json_containers=(("results",),),
        program=PROGRAM,
        failure=FAILURE.pattern,
    ),
    Importer(name="rccl-tests", text=RecordCsv, json=RecordJson),
]
