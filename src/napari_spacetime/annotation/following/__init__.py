"""Follow: carrying drawn masks through a clip. docs/methods/follow.md describes the method."""
