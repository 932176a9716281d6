"""From manifests to comparisons: pairing, strata, claim, warnings and differences."""
