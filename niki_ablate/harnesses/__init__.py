"""Harnesses carry out trials. Each is the module of its name and is imported only when used."""

from importlib import import_module

from niki_ablate.harnesses.protocol import Harness
from niki_ablate.spec.ablation import Ablation


def create_harness(ablation: Ablation) -> Harness:
    harness: Harness = import_module(f"{__name__}.{ablation.harness}").create(ablation)
    return harness
