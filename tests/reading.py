"""Read a source into plain lists, with None for what is missing."""

from basisfit.io.batch import Labels


def read(source, names=None):
    names = names or source.names
    columns = {name: [] for name in names}
    for batch in source.batches(names):
        for name in names:
            column = batch[name]
            assert len(column) == batch.length
            if isinstance(column, Labels):
                assert len(set(column.levels)) == len(column.levels)
                columns[name] += [None if at < 0 else column.levels[at] for at in column.codes]
            else:
                assert column.dtype == float
                columns[name] += [None if value != value else value for value in column.tolist()]
    return columns
