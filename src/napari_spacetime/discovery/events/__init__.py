"""Stage 7: the frame of each event, and which stays belong to one object."""
