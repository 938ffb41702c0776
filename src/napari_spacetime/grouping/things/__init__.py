"""Telling what is alive, and following single things."""
