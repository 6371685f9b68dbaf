"""Optimal control of an MDP, built on policy evaluation."""
