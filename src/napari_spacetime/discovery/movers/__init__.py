"""Stage 9: a label for each thing in the foreground."""
