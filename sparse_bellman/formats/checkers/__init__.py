"""The files of the model checkers PRISM and Storm."""
