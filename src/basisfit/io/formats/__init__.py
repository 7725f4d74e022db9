"""Delimited text and workbooks become rows of cells."""
