"""Results as terminal text, Markdown, HTML, JSON and CSV."""
