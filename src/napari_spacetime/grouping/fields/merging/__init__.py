"""Merging cells into pieces, and pieces into regions."""
