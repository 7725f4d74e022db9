"""Sources of rows: arrays, tables, files and streams."""

from basisfit.data.file import File

__all__ = ["File"]
