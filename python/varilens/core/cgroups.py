"""The limits of a container or a cluster's job, from either version of Linux's control groups."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")

_Reader = Callable[[Path], float]


def cpu_quota() -> float | None:
    """How many cores' worth of time this process may use. None if there is no limit."""
    return _tightest("cpu", _cores_v1, _cores_v2)


def memory_left() -> float | None:
    """How many more bytes this process may use. None if there is no limit."""
    return _tightest("memory", _bytes_v1, _bytes_v2)


def _tightest(controller: str, read_v1: _Reader, read_v2: _Reader) -> float | None:
    limits = []
    for group, is_v1 in _groups(controller):
        with suppress(OSError, ValueError):  # not mounted, or the limit is "max"
            limits.append(read_v1(group) if is_v1 else read_v2(group))
    return min((limit for limit in limits if limit != float("inf")), default=None)


def _groups(controller: str) -> Iterator[tuple[Path, bool]]:
    """Our groups and those above them. A container sees its own group at the top."""
    try:
        lines = _MEMBERSHIP.read_text("utf-8", "surrogateescape").splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        is_v1 = bool(controllers)
        if not is_v1 or controller in controllers.split(","):
            mount, own = _GROUPS / controller if is_v1 else _GROUPS, Path(name.lstrip("/"))
            for group in (own, *own.parents):
                yield mount / group, is_v1


def _cores_v1(group: Path) -> float:
    quota = _number(group / "cpu.cfs_quota_us")
    return quota / _number(group / "cpu.cfs_period_us") if quota > 0 else float("inf")


def _cores_v2(group: Path) -> float:
    quota, period = map(int, (group / "cpu.max").read_text().split())
    return quota / period


def _bytes_v1(group: Path) -> float:
    unused = _number(group / "memory.limit_in_bytes") - _number(group / "memory.usage_in_bytes")
    return unused + _cached_files(group, "total_active_file", "total_inactive_file")


def _bytes_v2(group: Path) -> float:
    unused = _number(group / "memory.max") - _number(group / "memory.current")
    return unused + _cached_files(group, "active_file", "inactive_file")


def _cached_files(group: Path, *keys: str) -> int:
    """Bytes of page cache, which count as usage though the kernel frees them on demand."""
    with suppress(FileNotFoundError):  # some sandboxes keep no statistics
        stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return sum(int(stat.get(key, 0)) for key in keys)
    return 0


def _number(path: Path) -> int:
    return int(path.read_text())
