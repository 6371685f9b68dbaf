"""Reward processes, MDPs and policies. All validation happens here, at construction."""
