"""Traces, beats and tracks of labels."""
