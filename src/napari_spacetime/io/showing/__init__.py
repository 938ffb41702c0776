"""How each kind of result is drawn and summed up, for layers, figures, movies and contact sheets alike."""
