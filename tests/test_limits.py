import sys

import pytest

from djcore import _limits

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The paths are POSIX.")
V1, V2 = "cgroup cgroup rw,cpu,memory", "cgroup2 cgroup2 rw,memory_recursiveprot"
OLD, NEW = "memory.limit_in_bytes", "memory.max"


@pytest.mark.parametrize(
    ("group", "root", "kind", "files"),
    [
        ("0::/", "/", V2, {NEW: 4096}),
        (
            "0::/job.slice/a b:c",
            "/",
            V2,
            {f"job.slice/a b:c/{NEW}": 4096, f"job.slice/{NEW}": "max"},
        ),
        ("0::/job/step", "/", V2, {f"job/step/{NEW}": 8192, f"job/{NEW}": 4096, f"other/{NEW}": 1}),
        (
            "4:cpu,memory:/job/step",
            "/",
            V1,
            {f"job/{OLD}": 4096, OLD: 2**63 - 4096, f"pids/{OLD}": 1},
        ),
        ("4:memory:/docker/1", "/docker/1", V1, {OLD: 4096}),
        ("4:memory:/docker/1/inner", "/docker/1", V1, {OLD: 8192, f"inner/{OLD}": 4096}),
        ("0::/", "/..", V2, {NEW: 4096}),
    ],
)
def test_the_least_limit_of_nested_control_groups(group, root, kind, files, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(f"9:name=systemd:/\n8:pids:/pids\n{group}\n")
    (tmp_path / "mountinfo").write_text(
        f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n40 20 0:36 {root} {tmp_path} rw shared:4 - {kind}\n"
    )
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    find = _limits._cgroup_limit_files
    monkeypatch.setattr(_limits, "_cgroup_limit_files", lambda _: find(tmp_path))
    assert _limits.memory_limit(None) == 4096
    (tmp_path / "cgroup").unlink()
    assert _limits.memory_limit(None) > 1 << 28
