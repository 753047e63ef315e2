"""From recordings to a speaker in the bank: preparation, then screening, then appraisal."""
