"""How much memory a job may use."""

import resource
from collections.abc import Iterator

from varilens.core.cgroups import memory_left
from varilens.core.errors import InputError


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


def _allowances() -> Iterator[tuple[float, str]]:
    """The bytes left under each limit that applies to this process."""
    import psutil

    yield psutil.virtual_memory().available, "on this machine"
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        yield address_space - psutil.Process().memory_info().vms, "under `ulimit -v`"
    if (left := memory_left()) is not None:
        yield left, "under the limit of this container or job"
