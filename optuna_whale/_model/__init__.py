"""The model: observations, warps, a Gaussian process and acquisition. It knows no whales."""
