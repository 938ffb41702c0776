"""What is measured of each region, and the kind that it is given."""
