"""From a pulse to a model's inputs. `paper` holds the paper's, and the other files hold ours."""
