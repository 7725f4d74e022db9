"""From the arguments ``through`` and ``bounds`` to the constraints of a design."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit.bases.constraints import Constraints, FixedPoint
from basisfit.bases.design import Design
from basisfit.fitting.method import Method
from basisfit.model.schema import Schema
from basisfit.rows.cleaning import Roles
from basisfit.rows.dataset import SourceDataset
from basisfit.rows.opening import open_source


def constrained(design: Design, schema: Schema, method: Method) -> Design:
    """The design with the caller's constraints, if they suit it."""
    for name in method.bounds:
        if name not in design.names:
            noun = "parameter" if design.parameters else "weight"
            raise BasisfitError(
                f"bounds: the model has no {noun} {name!r}; its {noun}s are {listing(design.names)}"
            )
    bounds = {name: ends for name, ends in method.bounds.items() if np.isfinite(ends).any()}
    if bounds or method.through:
        points = tuple(_read(point, design, schema) for point in method.through)
        design = replace(design, constraints=Constraints(points, bounds))
    if design.is_constrained and not method.noise.has_one_curve:
        raise BasisfitError(
            f"noise={method.noise.keyword!r} has several curves, and a constraint is on one; drop "
            "the constraints, or use noise='student' against outliers"
        )
    return design


def _read(point: Mapping[str, object], design: Design, schema: Schema) -> FixedPoint:
    """As a row of the data is, so that dates, categories, transforms and offsets all apply."""
    names = (*schema.input_columns, *schema.target_columns)
    if set(point) != set(names):
        raise BasisfitError(
            f"through: a point needs a value for each of {listing(names)}, and this one has "
            f"{listing(point) or 'none'}"
        )
    label = "through " + ", ".join(f"{name}={point[name]}" for name in names)
    try:
        wanted = {name: schema.kinds[name] for name in names}
        source = open_source({name: [point[name]] for name in names}, wanted)
        roles = Roles(schema.inputs, schema.targets, missing="error", offsets=schema.offsets)
        roles = replace(roles, categories=schema.roles.categories)
        (chunk,) = SourceDataset(source, roles).chunks()
        design.evaluate(chunk.rows.batch)
    except BasisfitError as error:
        raise BasisfitError(f"{label}: {error}") from None
    keys = [*schema.input_columns, *(variable.key for variable in schema.inputs)]
    return FixedPoint.of(label, chunk.rows.batch, keys, chunk.rows.targets[0])
