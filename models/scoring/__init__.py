"""From a recogniser's raw scores to calibrated LLRs for the enrolled speakers."""
