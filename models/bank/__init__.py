"""The speaker bank: its storage, enrolment, and the voiceprints that are cached in it."""
