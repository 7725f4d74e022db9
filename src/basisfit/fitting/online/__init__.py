"""Learning a row at a time."""

from basisfit.fitting.online.learner import Online
from basisfit.fitting.online.rules import LMS, NLMS, RLS

__all__ = ["LMS", "NLMS", "RLS", "Online"]
