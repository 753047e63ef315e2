"""Trials, metrics, site calibration, the papers' studies and reports."""
