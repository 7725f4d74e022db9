"""Our spelling of lme4's random terms, such as ``(1 + x | a/b)``."""

import re

_ANY = "for an intercept in each group write random(g), and for a slope random(g, x)"


def random_terms(before: str, bar: str, after: str) -> str:
    """Advice in the user's own columns, from the text on each side of a bar."""
    effects = re.search(r"(?:[^()~]|\([^()]*\))*$", before[-200:])
    groups = re.match(r"\s*([\w.]+|`[^`]+`)(?:\s*([/:])\s*([\w.]+|`[^`]+`))?\s*(?:[)+]|$)", after)
    if not (effects and groups):
        return f"{_ANY}; for one group inside another, random(inner, within=outer)"
    parts = [part.strip() for part in re.split(r"\+|(?=-)", effects[0]) if part.strip()]
    slopes = [f", {part}" for part in parts if not re.fullmatch(r"[01]|-\s*1", part)]
    is_dropped = any(re.fullmatch(r"0|-\s*1", part) for part in parts)
    slopes = [""] * (not is_dropped) + slopes or [""]
    outer, sign, inner = groups.groups()
    terms = [f"random({outer}{slope})" for slope in slopes if sign != ":"]
    terms += [f"random({inner}{slope}, within={outer})" for slope in slopes if sign]
    apart = ", which are independent, as with ||" * (bar == "|" and len(slopes) > 1)
    return f"write {' + '.join(terms)}{apart}"
