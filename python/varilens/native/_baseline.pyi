"""Every instruction set's module has this interface; `bindings/` says what the tuples hold."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Matrix = NDArray[Any]
Vector = NDArray[Any]

threaded: bool

def instruction_sets() -> list[str]: ...
def matmul(a: Matrix, b: Matrix, threads: int, /) -> Matrix: ...
def gram(values: Matrix, row_scale: Vector, threads: int, /) -> Matrix: ...
def evaluate(
    values: Matrix,
    row_scale: Vector,
    criterion: tuple[Any, ...],
    transform: Matrix,
    bits: int,
    threads: int,
    /,
) -> tuple[float, Matrix]: ...
def rotate(
    values: Matrix,
    row_scale: Vector,
    criterion: tuple[Any, ...],
    family: int,
    large: bool,
    gradient: float,
    plateau: float,
    window: int,
    exploring_steps: int,
    max_steps: int,
    starts: int,
    seed: int,
    first_start: Matrix | None,
    progress: Callable[[int, int, float, float], None] | None,
    threads: int,
    /,
) -> tuple[list[tuple[Matrix, float, float, int, Vector, Vector]], BaseException | None]: ...
def run_block(
    stream: Matrix,
    block: tuple[Any, ...],
    metric: tuple[Any, ...],
    sequences: tuple[tuple[int, int, Matrix | None], ...],
    rotary: Matrix | None,
    heads: int,
    groups: int,
    head_size: int,
    scale: float,
    activation: int,
    threads: int,
    /,
) -> None: ...
def normalize(
    stream: Matrix, metric: tuple[Any, ...], affine: tuple[Any, ...], threads: int, /
) -> Matrix: ...
