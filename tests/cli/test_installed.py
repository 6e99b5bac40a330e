import shutil
import subprocess
import sys

import pytest

from tests.helpers.support import BRIEFLY, ROOT, environment, read_rows

PIP = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
@pytest.mark.long
def test_an_installed_copy_runs_outside_the_checkout(tmp_path, source):
    pytest.importorskip("hatchling")
    copy, site = tmp_path / "copy", tmp_path / "site"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "outputs", "__pycache__"))
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "-w", tmp_path, copy], check=True)
        (what,) = tmp_path.glob("*.whl")
    else:
        for step in (
            "init -q",
            "add .",
            "-c user.name=test -c user.email=test@example.org commit -qm test",
        ):
            subprocess.run(["git", *step.split()], cwd=copy, check=True)
        what = f"git+file://{copy}"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, what], check=True)
    shutil.rmtree(copy)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "busbench", "runner"}
    assert (site / "runner" / "gpu" / "nccl_tuner.c").is_file()
    variables = environment() | {"PYTHONPATH": str(site)}
    where = [sys.executable, "-c", "from runner.config.catalog import SHIPPED; print(SHIPPED)"]
    assert subprocess.check_output(where, cwd=tmp_path, env=variables, text=True).startswith(
        str(site)
    )
    command = [
        site / "bin" / "busbench",
        "+experiment=ring",
        *BRIEFLY,
        "sizes=1KiB",
        "out=out",
        "report=true",
    ]
    subprocess.run(command, cwd=tmp_path, env=variables, check=True)
    assert (
        read_rows(tmp_path / "out")[0]["status"] == "ok"
        and (tmp_path / "out" / "report.html").exists()
    )
