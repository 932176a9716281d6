def split_bill(cents, people):
    """Shares that add up to the bill and differ by one cent at most, the larger ones first."""
    share, rest = divmod(cents, people)
    return [share + 1] * rest + [share] * (people - rest)
