"""Giving each pixel its piece."""
