"""A Bayesian factor model, fitted by Gibbs sampling."""
