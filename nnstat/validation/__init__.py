"""Predictions for rows that a fit has not seen: folds, refits, and measures of discrimination and calibration."""
