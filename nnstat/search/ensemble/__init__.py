"""The default fit's average of networks."""
