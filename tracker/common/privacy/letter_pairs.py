"""Prints the table of letter_pairs.h, from the identifiers in the folders of Python that are named.

The table in use is from Python 3.11's standard library and NumPy 2.4. PyTorch is left out, so that
its names can test the result.
"""

import io
import math
import re
import sys
import tokenize
from collections import Counter
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase

LEAST_BITS, MOST_BITS = -3, 6


def words_in(folder: Path) -> set[str]:
    names: set[str] = set()
    for path in folder.rglob("*.py"):
        if {"test", "tests", "site-packages"}.isdisjoint(path.relative_to(folder).parts):
            tokens = tokenize.tokenize(io.BytesIO(path.read_bytes()).readline)
            names.update(token.string for token in tokens if token.type == tokenize.NAME)
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", " ".join(names))}


def main() -> None:
    words = {word for folder in sys.argv[1:] for word in words_in(Path(folder))}
    counts = Counter(pair for word in words for pair in pairwise(word))
    for first in ascii_lowercase:
        row = [counts[first, second] + 0.5 for second in ascii_lowercase]
        bits = [round(math.log2(sum(row) / len(row) / count)) for count in row]
        digits = "".join(str(min(max(b, LEAST_BITS), MOST_BITS) - LEAST_BITS) for b in bits)
        print(f'    "{digits}",  // {first}')


if __name__ == "__main__":
    main()
