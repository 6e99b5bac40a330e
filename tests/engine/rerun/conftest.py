import pytest

from runner.config import flags, show
from runner.engine.folder import made_from
from runner.engine.measure.request import Request
from runner.results import recipe
from tests.helpers import in_process


@pytest.fixture
def saved(call, tmp_path):
    """Write a command's folders as far as a run does before it measures."""

    def write_folders(*arguments):
        options = flags.parse(["out=first", *arguments])
        with in_process.users_modules_forgotten(tmp_path):
            request = Request.of(options.overrides, options.folders, options.config_name)
            for out in {job.out for job in request.composition.jobs}:
                jobs = [job for job in request.composition.jobs if job.out == out]
                inputs = made_from.gathered(request.composition, request.overrides, jobs)
                recipe.write(tmp_path / out, inputs.recipe, inputs.copies)
                (tmp_path / out / "config.yaml").write_text(show.resolved(jobs))
        return tmp_path / out

    return write_folders
