"""Single things: parting those that touch, and describing their tracks."""
