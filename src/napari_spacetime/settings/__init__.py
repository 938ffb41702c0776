"""One frozen model per tool. Forms, flags, settings files and the reference page all come from these."""
