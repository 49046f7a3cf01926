"""From the name of a method to its criterion, and whether its factors may correlate."""

from typing import Literal, get_args

from varilens.core.checks import one_of
from varilens.core.errors import InputError
from varilens.rotation import criteria, numpy_criteria
from varilens.rotation.criteria import Criterion

MethodName = Literal[
    "varimax",
    "quartimax",
    "equamax",
    "parsimax",
    "promax",
    "quartimin",
    "oblimin",
    "geomin",
    "biquartimin",
    "bigeomin",
    "varimin",
    "infomax",
    "entropy",
    "mccammon",
    "bentler",
    "binormamin",
    "tandem1",
    "tandem2",
    "simplimax",
    "lp",
    "ica",
]
Method = MethodName | Criterion

# A method's name is that of its class, in lower case.
_DEFINED = {name.lower(): item for name, item in (vars(criteria) | vars(numpy_criteria)).items()}
BY_NAME: dict[str, type[Criterion]] = {name: _DEFINED[name] for name in get_args(MethodName)}


def criterion_of(method: str | Criterion) -> Criterion:
    """The criterion that `method` is or names. Case and hyphens do not count: "Bi-Quartimin"."""
    if isinstance(method, Criterion):
        return method
    if callable(method):
        raise InputError("give a function of your own as varilens.Custom(function)")
    name = method.lower().replace("-", "") if isinstance(method, str) else method
    if name == "oblimax":
        raise InputError(
            "oblimax is not offered: it rewards large loadings, so its best solution makes "
            "factors collinear and says nothing of the data; use oblimin or geomin, or "
            "quartimax, which is its orthogonal form"
        )
    return BY_NAME[one_of(name, "method", BY_NAME)]()


def is_oblique(criterion: Criterion, asked: bool | None = None) -> bool:
    """Whether factors may correlate: as asked, or else by the criterion's default."""
    if asked is None or bool(asked) == criterion._oblique_by_default:
        return criterion._oblique_by_default
    if criterion._caller_chooses_oblique:
        return bool(asked)
    if criterion._oblique_by_default:
        raise InputError("promax is always oblique; its orthogonal stage is varimax")
    cure = (
        "CrawfordFerguson with kappa 1/rows (varimax) or 0 (quartimax) is its oblique counterpart"
        if isinstance(criterion, criteria.Varimax)
        else "for correlated factors, use a method such as oblimin, geomin or infomax"
    )
    raise InputError(f"{criterion} is always orthogonal; {cure}")
