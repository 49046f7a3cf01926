"""A container's limits, read from imitations of both versions of control groups."""

import pytest

import varilens as vl
from varilens.core import cgroups
from varilens.core.memory import require_memory


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(membership, files):
        for name, text in {"self": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_GROUPS", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "self")
    return enter


def quota_v1(group, quota):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "100000 50000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "50000 100000", "a/cpu.max": "max 100000"}, 0.5),
        ("3:cpu,cpuacct:/docker/abc\n0::/", quota_v1("cpu", 250000), 2.5),
        ("3:cpu:/a", quota_v1("cpu", -1) | quota_v1("cpu/a", 300000), 3),
        ("3:cpu:/\n2:cpuset:/a", quota_v1("cpu", -1) | quota_v1("cpu/a", 300000), None),
    ],
)
def test_the_tightest_cpu_quota_is_found(container, membership, files, cores):
    container(membership, files)
    assert cgroups.cpu_quota() == cores


def test_without_control_groups_there_is_no_limit(container):
    assert (cgroups.cpu_quota(), cgroups.memory_left()) == (None, None)


V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
V2 = ("memory.max", "memory.current", "inactive_file")


@pytest.mark.parametrize(
    ("line", "group", "names"),
    [("0::/job/step", "job", V2), ("0::/", ".", V2), ("4:memory:/docker/abc", "memory", V1)],
)
def test_a_memory_limit_is_honoured(container, line, group, names):
    limit, usage, cached = names
    files = {
        "job/step/memory.max": "max",
        f"{group}/{limit}": 500_000_000,
        f"{group}/{usage}": 450_000_000,
        f"{group}/memory.stat": f"anon 300000000\n{cached} 150000000",
    }
    container(f"2:cpu:/\n{line}", files)
    require_memory(1.9e8, "a job")
    with pytest.raises(vl.InputError, match=r"0\.2 GB is free under the limit of this container"):
        require_memory(2.1e8, "a job")


def test_too_many_shuffles_are_refused_before_the_model_runs(container, gpt2, monkeypatch):
    container("0::/", {"memory.max": 200_000_000, "memory.current": 0})
    monkeypatch.setattr(vl.Model, "residuals", lambda *_, **__: pytest.fail("the model ran"))
    examples = {label: [f"{label} {n} it is" for n in range(5000)] for label in ("up", "down")}
    with pytest.raises(vl.InputError, match=r"10,000 examples 20,000 times .* needs about 0\.3"):
        vl.study_concept(gpt2, examples, shuffles=20_000, factors=3)
