"""Method selection: sampled features, pure rules that give plans, and a factory."""
