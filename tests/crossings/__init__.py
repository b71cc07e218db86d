"""Random crossings of the whole product, held to its invariants. `python tests/crossings --help` runs thousands."""
