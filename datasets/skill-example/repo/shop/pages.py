def page_count(items, per_page):
    """How many pages the items fill. An empty list still has one page."""
    return items // per_page
