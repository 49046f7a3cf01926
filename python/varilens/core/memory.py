"""How much memory a job may use."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from varilens.core.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


class _Controller(NamedTuple):
    """Where one version of Linux's control groups keeps its figures."""

    mount: str
    limit: str
    usage: str
    file_cache: tuple[str, ...]  # keys of memory.stat


_V1 = _Controller(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_V2 = _Controller("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def require_memory(size: float, job: str) -> None:
    """Refuse, before it starts, a job that needs `size` more bytes than are free."""
    if size < 1e8:
        return
    free, where = min(_allowances())
    if size > free:
        raise InputError(
            f"{job} needs about {size / 1e9:.1f} GB of memory, and {max(free, 0) / 1e9:.1f} GB is "
            f"free {where}"
        )


def _allowances() -> Iterator[tuple[int, str]]:
    """The bytes left under each limit that applies to this process."""
    import psutil

    yield psutil.virtual_memory().available, "on this machine"
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        yield address_space - psutil.Process().memory_info().vms, "under `ulimit -v`"
    for group, controller in _control_groups():
        with suppress(OSError, ValueError):  # not mounted, or the limit is "max"
            yield _left_in(group, controller), "under the limit of this container or job"


def _control_groups() -> Iterator[tuple[Path, _Controller]]:
    """Our groups and those above them. A container sees its own group at the top."""
    lines = _MEMBERSHIP.read_text("utf-8").splitlines() if _MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            controller = _V1 if controllers else _V2
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                yield _GROUPS / controller.mount / group, controller


def _left_in(group: Path, controller: _Controller) -> int:
    limit = int((group / controller.limit).read_text())
    usage = int((group / controller.usage).read_text())
    stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    # Cached files count as usage, but the kernel gives them up on demand.
    return limit - usage + sum(int(stat.get(key, 0)) for key in controller.file_cache)
