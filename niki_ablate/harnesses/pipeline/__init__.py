"""The built-in review pipeline. `flow` runs the roles, `score` judges them, and a `Cast` plays them.

Only `dataset`, `score` and `harness` know the answer key. A cast is handed a `Task`, which has none.
"""
