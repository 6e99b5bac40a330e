"""Take secrets out of workers.log. Libraries print their settings there when asked to debug."""

from pathlib import Path

from runner.model import secrets
from runner.results.folder import replacing


def scrub(path: Path, clean_bytes: int = 0) -> int:
    """Remove the log if it is empty, and rewrite it if it holds a secret.

    Return how many bytes at the log's start are known to be clean. A soak passes that count back
    as `clean_bytes`, so that the whole log is not searched again after each pass.
    """
    if not path.exists():
        return 0
    if not path.stat().st_size:
        path.unlink()
        return 0
    values = secrets.exported()
    with open(path, "rb") as log:
        log.seek(clean_bytes)
        for line in log:
            if _scrubbed(line, values) != line:
                break
            if line.endswith(b"\n"):  # a worker may still add to a last line that has no end
                clean_bytes += len(line)
        else:
            return clean_bytes
        log.seek(0)
        with replacing(path) as clean, open(clean, "wb") as copy:
            copy.writelines(_scrubbed(line, values) for line in log)
    return clean_bytes


def _scrubbed(line: bytes, values: list[str]) -> bytes:
    text = line.decode(errors="surrogateescape")
    return secrets.scrubbed(text, values).encode(errors="surrogateescape")
