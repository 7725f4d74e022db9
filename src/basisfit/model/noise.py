"""What a model of the noise other than the plain one must provide."""

from abc import ABC
from typing import ClassVar


class Noise(ABC):  # noqa: B024
    """A fitted model of the noise."""

    keyword: ClassVar[str]
