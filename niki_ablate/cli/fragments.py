"""`niki-ablate fragments`: ablate pieces of context on real work."""

import typer

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
