"""Linking masks into tracks, with gaps, divisions and edits, for every tool."""
