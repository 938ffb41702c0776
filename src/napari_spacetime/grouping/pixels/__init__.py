"""What each pixel is: the working scale, the network's inputs, and the network."""
