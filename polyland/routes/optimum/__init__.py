"""The best policy of a tabular environment, with a bound that certifies it."""
