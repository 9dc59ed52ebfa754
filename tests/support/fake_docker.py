"""Stands in for an engine: `run` works outside the caller's process tree, as far as its RAM and
its end go, and `rm` is the only thing that removes the container's cgroup."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

NAME = "c0ffee" * 10 + "abcd"
root = Path(os.environ["SWEEPER_CGROUP_ROOT"])
group = root / f"system.slice/docker-{NAME}.scope"
if sys.argv[1] == "rm":
    with (root / "removed").open("a") as file:
        print(*sys.argv[2:], file=file)
    shutil.rmtree(group, ignore_errors=True)
    sys.exit()

_, _, cid_file, held_mb, *command = sys.argv
with Path(cid_file).open("x") as file:
    file.write(NAME)
if held_mb != "unseen":
    group.mkdir(parents=True)
    (group / "memory.stat").write_text(f"anon {int(held_mb) * 2**20}\nfile 999999999\nshmem 0\n")
sys.exit(subprocess.run(command).returncode)
