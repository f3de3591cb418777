"""From a pulse train to a network's inputs."""
