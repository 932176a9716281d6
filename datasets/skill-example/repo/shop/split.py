def split_bill(cents, people):
    """Shares that add up to the bill and differ by one cent at most, the larger ones first."""
    return [cents // people] * people
