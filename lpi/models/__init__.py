"""A recogniser for each recipe, with the networks and the SVM that they use."""
