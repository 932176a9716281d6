"""Statistics as pure functions of numbers. Differences are B − A and ratios B / A."""
