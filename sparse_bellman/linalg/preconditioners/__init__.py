"""Preconditioners, and the preconditioned operators that Krylov methods iterate on."""
