"""What is found of a layer."""

from dataclasses import dataclass
from functools import cached_property

from varilens.core.arrays import Matrix, Vector, unit_rows
from varilens.core.basis import Basis, fingerprint_of
from varilens.core.errors import InputError
from varilens.core.rows import Rows, as_rows, check_same_place
from varilens.core.visible import short_label
from varilens.models.access import token_texts
from varilens.models.chat import Chat
from varilens.models.model import Model
from varilens.rotation.indices import Simplicity
from varilens.rotation.result import Rotation
from varilens.store import schemas
from varilens.store.layout import stored_as


@stored_as(schemas.CONTEXT)
@dataclass(frozen=True)
class Context:
    """A `token` of the corpus, the text `before` and `after` it, and its `score` on an axis."""

    before: str
    token: str
    after: str
    score: float


@stored_as(schemas.AXES)
@dataclass(frozen=True, eq=False, repr=False)
class Axes:
    """k rotated axes of a layer of width d, numbered from 0.

    A state scores as the unit vector of (state − mean), times `projection`.

    Attributes:
        model: The fingerprint of the model that they were found in, if known; likewise `layer`.
        mean: Of the states, in the trained coordinates; of length d.
        projection: d × k.
        variance: Each axis's share of the unit rows' squared length.
        spread: The standard deviation of (state − mean) @ projection on each axis, the unit of
            steering. None in a result of release 1.
        stability: Each axis's congruence with its match in the other starts; None with one start.
        top: For each axis, its 14 highest contexts; `bottom` has its 6 lowest.
    """

    model: str | None
    layer: int | None
    mean: Vector
    projection: Matrix
    variance: Vector
    spread: Vector | None
    stability: Vector | None
    top: tuple[tuple[Context, ...], ...]
    bottom: tuple[tuple[Context, ...], ...]

    @cached_property
    def basis(self) -> Basis:
        """The axes as coordinates for the model, completed to d × d."""
        return Basis.from_projection(self.projection)

    @property
    def fingerprint(self) -> str:
        """Identifies these axes, so that names for them cannot land on others."""
        return fingerprint_of(self.projection)

    def score_rows(self, rows: Rows | Matrix) -> Matrix:
        """Score states on the axes.

        Args:
            rows: n × d. A plain array is taken to be in the trained coordinates.

        Returns:
            n × k scores.
        """
        given = as_rows(rows)
        check_same_place(self, given, layers=True)
        if given.shape[1] != len(self.mean):
            raise InputError(f"the rows have width {given.shape[1]}, not {len(self.mean)}")
        return unit_rows(given.trained() - self.mean) @ self.projection

    def score(self, model: Model, text: str | Chat) -> tuple[list[str], Matrix]:
        """Score each token of a new text.

        Args:
            model: The model that the axes were found in, in any basis.
            text: No longer than its context.

        Returns:
            The tokens' texts, and their scores as tokens × k.
        """
        if self.layer is None:
            raise InputError("these axes do not know their layer; use score_rows")
        rows = model.residuals(text, self.layer, "none", keep_first=True)
        vocabulary = token_texts(model)
        return [vocabulary[i] for i in model.encode(text)], self.score_rows(rows)


@dataclass(frozen=True, eq=False, repr=False)
class LayerFindings:
    """A layer's axes over a corpus.

    Attributes:
        axes: With their contexts, ready to score new text.
        rotation: Of the states' leading principal components.
        corpus: A phrase that says what the text was.
        rows: How many states took part.
        outliers: How many more were left out, for being over 10 times the median length. None in
            a result saved by release 1.
        shares: Each principal component's share of the unit rows' squared length; of length d.
        before: The indices of the components; `after` has the rotated axes'.
    """

    axes: Axes
    rotation: Rotation
    corpus: str
    rows: int
    outliers: int | None
    shares: Vector
    before: Simplicity
    after: Simplicity


def context_label(axes: Axes, index: int) -> str:
    """A few of the tokens that score highest on an axis."""
    return short_label(context.token for context in axes.top[index])
