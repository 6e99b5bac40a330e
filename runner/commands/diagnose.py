"""The `diagnose` command: name the slow GPUs, nodes and links."""

from runner.analysis.diagnosis import search
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.table.pooling import PooledResults
from runner.results.saved import Saved


def diagnose(results: Saved) -> Diagnosis:
    diagnosis = search.diagnose(PooledResults(results.only_measured("diagnose")))
    diagnosis.refuse_if_empty()
    return diagnosis
