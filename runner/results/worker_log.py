"""Take secrets out of workers.log. Libraries print their settings there when asked to debug."""

from pathlib import Path

from runner.model import secrets
from runner.results.folder import replacing


def scrub(path: Path) -> None:
    """Remove the log if it is empty. Rewrite it, line by line, only if it holds a secret."""
    if not path.exists():
        return
    if not path.stat().st_size:
        path.unlink()
        return
    values = secrets.exported()
    with open(path, errors="surrogateescape", newline="") as log:
        if all(secrets.scrubbed(line, values) == line for line in log):
            return
        log.seek(0)
        with (
            replacing(path) as clean,
            open(clean, "w", errors="surrogateescape", newline="") as copy,
        ):
            copy.writelines(secrets.scrubbed(line, values) for line in log)
