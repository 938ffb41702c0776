"""A user's model: a small network on top of the shipped one, how it is fitted, and how it is applied."""
