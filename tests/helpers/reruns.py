"""Read the jobs of a run and of its rerun, so that they can be compared."""

import yaml


def jobs_of(text):
    config = yaml.safe_load(text)
    jobs = [config | job for job in config.pop("jobs", [{}])]
    return [
        job | {"out": None, "overwrite": None, "function": bool(job["function"])} for job in jobs
    ]


def jobs_of_rerun(call, *arguments):
    result = call("rerun", *arguments, "--cfg", "job")
    assert result.code == 0, result.err
    return jobs_of(result.out)
