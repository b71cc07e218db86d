"""The search for one network: its units, its size and its refinement."""
