"""What the user declares: the ablation, its arms and dataset, and the guard that holds them fair."""
