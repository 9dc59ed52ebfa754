"""Reading the MATLAB files in which older data sets keep their labels."""

from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.tree import DataFile


def read_variable(file: DataFile, name: str) -> list[Any]:
    """A vector, cell array or array of structs, as a list."""
    from scipy.io import loadmat  # slow to import

    try:
        return list(loadmat(file.path, variable_names=[name], simplify_cells=True)[name])
    except Exception as error:  # damage fails in many ways
        raise BadInputError(
            f"{file.path} is not a MATLAB file with the list `{name}` ({error}). Download it again."
        ) from None
