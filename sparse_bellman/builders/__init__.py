"""Build a model by exploring the states that a transition function reaches."""
