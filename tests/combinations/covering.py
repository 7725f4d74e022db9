"""A covering array: cheap sets of features that between them hold every pair."""

import random
from itertools import combinations

# About how many new pairs share the cost of one set.
SHARING = 5


def covering(kinds, is_allowed, cost, seed=0):
    """Sets that hold each allowed pair, given the features of each kind and how many may meet.

    Each grows from the dearest pair still wanted, by whatever would cost more in another set.
    """
    kind_of = {name: place for place, (names, _) in enumerate(kinds) for name in names}

    def fits(chosen, name):
        alike = sum(kind_of[other] == kind_of[name] for other in chosen)
        return alike < kinds[kind_of[name]][1] and is_allowed([*chosen, name])

    pairs = [(one, other) for one, other in combinations(kind_of, 2) if fits([one], other)]
    prices = {frozenset(pair): cost(pair) / SHARING for pair in pairs}
    wanted = {name: set() for name in kind_of}
    for one, other in pairs:
        wanted[one].add(other)
        wanted[other].add(one)
    names, shuffle = list(kind_of), random.Random(seed).shuffle
    for one, other in sorted(pairs, key=cost, reverse=True):
        if other not in wanted[one]:
            continue
        shuffle(names)
        chosen = [one, other]
        while True:
            savings = {
                name: sum(prices[frozenset([name, mate])] for mate in mates) - cost([*chosen, name])
                for name in names
                if name not in chosen and (mates := [c for c in chosen if c in wanted[name]])
                if fits(chosen, name)
            }
            if not savings or max(savings.values()) + cost(chosen) <= 0:
                break
            chosen.append(max(savings, key=savings.get))
        for name in chosen:
            wanted[name].difference_update(chosen)
        yield frozenset(chosen)
