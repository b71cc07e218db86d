"""A model's specification, its fit, and what is inferred from it: what the public classes are fronts for."""
