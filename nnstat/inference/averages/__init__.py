"""Estimands: averages of counterfactual predictions, such as slopes, contrasts and partial dependence."""
