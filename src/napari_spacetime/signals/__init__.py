"""What is measured from the pixels, each in one way for every tool."""
