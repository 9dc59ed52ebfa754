"""Running `sweeper` for its answer, however long that takes."""

import json
import subprocess

from tests.support.commands import SWEEPER


def answer(*arguments, cwd=None):
    command = [*SWEEPER, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, check=True).stdout)
