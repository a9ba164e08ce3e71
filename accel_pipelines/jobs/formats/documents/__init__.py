"""What all documents share, and Markdown and HTML."""
