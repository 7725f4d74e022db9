"""Fitted models of noise that is not one Gaussian of constant width, independent between rows."""

from basisfit.model.noise.ar1 import AR1Noise
from basisfit.model.noise.base import Noise
from basisfit.model.noise.mixture import MixtureNoise
from basisfit.model.noise.student import StudentNoise
from basisfit.model.noise.varying import VaryingNoise

__all__ = ["AR1Noise", "MixtureNoise", "Noise", "StudentNoise", "VaryingNoise"]
