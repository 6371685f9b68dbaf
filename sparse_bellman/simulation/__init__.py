"""Sample a model: whole episodes as arrays, or step by step as a Gymnasium environment."""
