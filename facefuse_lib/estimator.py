"""The scikit-learn base class of matchers, normalisers and fusion rules."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, TypeVar

from sklearn import exceptions
from sklearn.base import BaseEstimator

from facefuse_lib.errors import InputError, UnsupportedDataError

EstimatorT = TypeVar("EstimatorT", bound="Estimator")


class NotFittedError(UnsupportedDataError, exceptions.NotFittedError):
    """An estimator was used before `fit`."""


class Estimator(BaseEstimator):
    """A scikit-learn estimator: `get_params`, `set_params` and `clone` work.

    Hyperparameters are constructor arguments. Fitted attributes have a trailing underscore.
    """

    @property
    def is_fitted(self) -> bool:
        """Whether it has any fitted attribute."""
        return any(name.endswith("_") for name in vars(self))

    if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            if name.endswith("_") and not name.startswith("_") and not self.is_fitted:
                raise NotFittedError(f"{type(self).__name__} is not fitted yet. Call `fit` first.")
            return object.__getattribute__(self, name)


def copy_estimator(estimator: EstimatorT, base_class: type) -> EstimatorT:
    """Return a deep copy of `estimator`, after checking that it is a `base_class` instance."""
    if isinstance(estimator, type):
        name = estimator.__name__
        raise InputError(f"{name} is a class, not an instance. Add brackets: {name}().")
    if not isinstance(estimator, base_class):
        name = base_class.__name__
        raise InputError(f"{estimator!r} is not a {name}. Make it a subclass of {name}.")
    return deepcopy(estimator)


class EstimatorRegistry(Mapping[str, EstimatorT]):
    """Estimators by name. Each lookup returns a deep copy, so fitting it has no side effect."""

    def __init__(self, estimators: Mapping[str, EstimatorT]) -> None:
        self._estimators = estimators

    def __getitem__(self, name: str) -> EstimatorT:
        return deepcopy(self._estimators[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimators)

    def __len__(self) -> int:
        return len(self._estimators)

    def __or__(self, other: Mapping[str, EstimatorT]) -> dict[str, EstimatorT]:
        return {**self, **other}

    def __repr__(self) -> str:
        return repr(self._estimators)
