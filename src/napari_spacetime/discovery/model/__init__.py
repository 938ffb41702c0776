"""What the stages build: the model, its tables, its corrections and its stored form."""
