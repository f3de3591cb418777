"""A recogniser for each recipe, with the network and the training data that they use."""
