"""Leave pieces of an agent's context out by a coin flip, on real work, and record how each spawn ends.

Production imports this at every start. So it uses the standard library only, and of that it avoids
the slow imports: its records are named tuples and its paths are strings.
"""

from niki_ablate.fragments.experiments import Experiments, Spawn

__all__ = ["Experiments", "Spawn"]
