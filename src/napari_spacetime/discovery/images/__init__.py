"""Small operations on pictures and masks, which every stage uses."""
