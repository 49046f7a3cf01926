"""The limits of a container or a cluster's job, from either version of Linux's control groups."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cpu_quota() -> float | None:
    """How many cores' worth of time this process may use. None if there is no limit."""
    limits = []
    for group, is_v1 in _groups("cpu"):
        with suppress(OSError, ValueError):  # not mounted, or the limit is "max"
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_v1 else ("cpu.max",)
            quota, period = _numbers(group, files)
            if quota > 0:
                limits.append(quota / period)
    return min(limits, default=None)


def memory_left() -> float | None:
    """How many more bytes this process may use. None if there is no limit."""
    limits = []
    for group, is_v1 in _groups("memory"):
        with suppress(OSError, ValueError):
            files = ("limit_in_bytes", "usage_in_bytes") if is_v1 else ("max", "current")
            limit, usage = _numbers(group, (f"memory.{name}" for name in files))
            limits.append(limit - usage + _page_cache(group, "total_" if is_v1 else ""))
    return min(limits, default=None)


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


def _page_cache(group: Path, prefix: str) -> int:
    """Bytes of page cache, which count as usage though the kernel frees them on demand."""
    with suppress(FileNotFoundError):  # some sandboxes keep no statistics
        stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return sum(int(stat.get(prefix + key, 0)) for key in ("active_file", "inactive_file"))
    return 0


def _numbers(group: Path, files: Iterable[str]) -> list[int]:
    return [int(word) for name in files for word in (group / name).read_text().split()]
