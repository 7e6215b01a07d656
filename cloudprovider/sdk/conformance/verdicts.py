"""Makes each failure say why it matters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

__tracebackhide__ = True


class ContractError(AssertionError):
    """What the backend did, and what the core would do wrong because of it."""


@dataclass(frozen=True)
class core_would:
    """For a rule, as a decorator, or for a part of one. The innermost has the last word."""

    consequence: str

    def __call__(self, rule: Callable[P, T]) -> Callable[P, T]:
        @wraps(rule)
        def explained(*arguments: P.args, **keywords: P.kwargs) -> T:
            with self:
                return rule(*arguments, **keywords)

        return explained

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, Exception) and not isinstance(error, ContractError):
            kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
            message = f"{kind}{error}\nWith this backend, the core would {self.consequence}."
            raise ContractError(message).with_traceback(trace) from error.__cause__
