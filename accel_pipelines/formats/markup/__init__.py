"""HTML, Markdown, MDX and reStructuredText."""
