"""From calibrated scores to names, accepts and changes of speaker. Nothing here touches audio."""
