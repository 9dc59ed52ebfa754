"""Running `sweeper` for its answer, however long that takes."""

import json
import subprocess

from tests.support.commands import SWEEPER


def answer(*arguments, cwd=None):
    command = [*SWEEPER, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, check=True).stdout)


def train(task, data, knobs, epochs, folder, *options):
    config = folder / "config.yaml"  # JSON is YAML
    config.write_text(
        json.dumps({"task": task, "data": str(data), "epochs": epochs, "knobs": knobs})
    )
    return answer("train", config, *options)
