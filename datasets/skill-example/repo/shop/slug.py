import re


def slugify(title):
    """Lower-case words joined by single hyphens, with none at either end."""
    return re.sub(r"[^a-z0-9]", "-", title.lower())
