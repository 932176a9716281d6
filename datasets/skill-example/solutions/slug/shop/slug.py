import re


def slugify(title):
    """Lower-case words joined by single hyphens, with none at either end."""
    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))
