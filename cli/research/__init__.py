"""Commands that measure, calibrate and train."""
