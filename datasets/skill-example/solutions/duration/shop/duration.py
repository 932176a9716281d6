import re

MINUTES = {"d": 1440, "h": 60, "m": 1}


def minutes(text):
    """The minutes in a text such as "2d 4h" or "1H30M"."""
    return sum(int(amount) * MINUTES[unit] for amount, unit in re.findall(r"(\d+)([dhm])", text.lower()))
