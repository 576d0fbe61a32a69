"""`scipy.signal`: its `filters`, its `spectral` estimates, and its `waveforms`."""
