"""Tell a user's strategy or operation from the shipped one whose name it has."""

from collections.abc import Iterator, Sequence

import pandas as pd

from runner.model.axes import ARGUMENTS
from runner.results.environment import ran_users_code
from runner.results.saved import FOLDER, Saved

_OF_THE_USER = " (user's)"


def named_by_owner(sides: Sequence[Saved]) -> list[pd.DataFrame]:
    """Return each side's `located`. Where both `ring`s ran, the user's is named `ring (user's)`.

    Two versions of a user's file keep one name, since an edit is what a comparison is for.
    """
    tables = [side.located for side in sides]
    for key in ARGUMENTS:
        owned = [list(_owned_names(side, key)) for side in sides]
        shipped = {name for each in owned for _, name, is_users in each if not is_users}
        for at, each in enumerate(owned):
            for folder, name, is_users in each:
                if is_users and name in shipped:
                    rows = tables[at]
                    hides = (rows[FOLDER] == folder) & (rows[key] == name)
                    tables[at] = rows.assign(**{key: rows[key].mask(hides, name + _OF_THE_USER)})
    return tables


def _owned_names(side: Saved, key: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each folder with each name that it ran, and whether that was the user's code.

    Only a folder's environment.json tells, so the rows of a bare table are left out.
    """
    names = side.located[[FOLDER, key]].dropna().drop_duplicates()
    for folder, name in names.itertuples(index=False):
        if facts := side.environments.get(folder):
            yield folder, name, ran_users_code(facts, key, name)
