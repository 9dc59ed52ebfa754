"""Python values as YAML nodes, so that one reader checks both sweep files and API arguments."""

from collections.abc import Mapping

from sweeper.base.errors import BadInputError
from sweeper.base.yaml_tree import YamlNode

Plain = bool | int | float | str | list["Plain"] | dict[str, "Plain"]


def plain(value: object, where: str) -> Plain:
    """Convert to JSON's types. Tuples, ranges and NumPy's arrays and numbers are accepted."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): plain(it, f"{where}[{name!r}]") for name, it in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(it, where) for it in value]
    if isinstance(value, bool | int | float | str):
        return value
    raise BadInputError(
        f"{where}: {value!r} is not a number, a string, a bool or a list of them. "
        "Give such a choice a name, and look it up in your code."
    )


def node_of(value: object, where: str) -> YamlNode:
    """The node that `value` would be in a YAML file. `where` names it in errors."""
    found = plain(value, where)
    if isinstance(found, dict):
        entries = {name: node_of(it, f"{where}[{name!r}]") for name, it in found.items()}
        return YamlNode(entries, where)
    if isinstance(found, list):
        return YamlNode([node_of(it, where) for it in found], where)
    return YamlNode(str(found).lower() if isinstance(found, bool) else str(found), where)
