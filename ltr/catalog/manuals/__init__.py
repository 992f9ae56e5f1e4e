"""A folder of Markdown, HTML, reStructuredText and plain text, with a document for each file."""
