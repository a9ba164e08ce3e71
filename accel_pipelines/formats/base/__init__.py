"""What all formats share: records, lines, documents with inline markup, XML and JSON."""
