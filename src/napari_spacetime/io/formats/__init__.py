"""One module per file format. Each opens a path as a `Stack`, with the axes that the file has."""
