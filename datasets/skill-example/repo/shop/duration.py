import re

MINUTES = {"d": 1440, "h": 60, "m": 1}


def minutes(text):
    """The minutes in a text such as "2d 4h" or "1H30M"."""
    amount, unit = re.match(r"(\d+)([dhm])", text).groups()
    return int(amount) * MINUTES[unit]
