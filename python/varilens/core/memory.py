"""How much memory a job may use."""

from varilens.core.errors import InputError


def require_memory(size: float, job: str) -> None:
    """Refuse, before it starts, a job that needs `size` more bytes than are free."""
    if size < 1e8:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise InputError(
            f"{job} needs about {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free"
        )
