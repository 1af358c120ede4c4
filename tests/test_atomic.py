import os
import subprocess
import sys

import pytest

from djcore._atomic import atomic_write
from djcore._shards.disk import Disk

from .helpers import ROOT

WRITER = """
import sys
from djcore._atomic import atomic_write
from djcore._shards.disk import Disk
with Disk(1, 1, sys.argv[1]) as disk, atomic_write(sys.argv[1] + "/model"):
    kept = disk.write(b"rows")
    print(flush=True)
    input()
"""


def write_in(folder):
    with Disk(1, 1, str(folder)), atomic_write(folder / "other") as file:
        file.write(b"new")
    return set(os.listdir(folder)) - {"other"}


@pytest.mark.skipif(os.name != "posix", reason="It looks up a process by its id.")
def test_a_killed_processes_files_are_removed_and_a_live_ones_are_not(tmp_path):
    command, pipe = [sys.executable, "-c", WRITER, str(tmp_path)], subprocess.PIPE
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env) as process:
        process.stdout.readline()
        for path in tmp_path.iterdir():
            os.utime(path, (0, 0))
        assert len(write_in(tmp_path)) == 2
        process.kill()
    assert not write_in(tmp_path)


def test_another_machines_files_are_removed_only_when_old(tmp_path):
    name = f"djcore-00000000-999999999-{'a' * 16}"
    ours, users = {f".{name}.tmp", f".djcore-{'b' * 16}.tmp"}, {".djcore-notes.tmp", f"{name}.csv"}
    for file in ours | users:
        (tmp_path / file).touch()
    (tmp_path / name).mkdir()
    assert write_in(tmp_path) == ours | users | {name}
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    assert write_in(tmp_path) == users
