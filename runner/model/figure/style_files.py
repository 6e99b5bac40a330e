"""Read a matplotlib style, by its name or from its file."""

import re
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style

from runner.model.errors import InputWarning, UsageError, brief
from runner.model.paths import with_home
from runner.model.text import open_text

Settings = dict[Any, Any]

_MOST_STYLE_BYTES = 1 << 20
GUARANTEED: Settings = {  # no style overrides these
    "text.parse_math": False,  # a $ in a user's text is a dollar sign
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "ps.fonttype": 42,
    "pdf.use14corefonts": False,  # those are not embedded
    "savefig.bbox": None,  # "tight" would change the size
    "figure.autolayout": False,  # either would move the axes under the legend on saving
    "figure.constrained_layout.use": False,
}


def settings_of(name: str) -> Settings:
    """Return the settings of a style that matplotlib knows by this name, or else of this file."""
    library = matplotlib.style.library
    if name in library:
        return dict(library[name])
    return _read(with_home(name))


def warn_of_overridden_settings(name: str) -> None:
    """Say which of a style's settings give way to `GUARANTEED`. A bad file raises `UsageError`."""
    settings = settings_of(name)
    overridden = [key for key in GUARANTEED if settings.get(key) not in (None, GUARANTEED[key])]
    if overridden:
        message = (
            f"style {brief(name)}: {', '.join(overridden)} is not used, so that size and layout "
            "stay exact, fonts embedded and text as it was typed"
        )
        warnings.warn(message, InputWarning, stacklevel=1)


def _read(path: Path) -> Settings:
    """Unlike matplotlib's own reader, this fetches no URL and passes over no bad line."""
    settings: Settings = matplotlib.RcParams()
    with open_text(path) as file:
        content = file.read(_MOST_STYLE_BYTES + 1)
    if len(content) > _MOST_STYLE_BYTES:
        raise UsageError(f"{path} is larger than the limit of 1 MiB for a style")
    for number, line in enumerate(content.splitlines(), 1):
        if line := re.sub(r'("[^"]*")|#.*', r"\1", line).strip():
            key, _, value = (part.strip() for part in line.partition(":"))
            if key not in matplotlib.rcParams:
                raise UsageError(f"{path}, line {number}: matplotlib has no setting '{brief(key)}'")
            try:
                settings[key] = value.removeprefix('"').removesuffix('"')
            except ValueError as error:
                raise UsageError(f"{path}, line {number}: {brief(error, 200)}") from None
    return dict(settings)
