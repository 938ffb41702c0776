"""The dock widgets. They gather settings, call `actions`, and show what comes back."""
