"""Removing what the camera and the lamp add: shake, drift, flicker and bleaching."""
