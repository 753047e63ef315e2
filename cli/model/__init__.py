"""Commands that install and remove the neural model."""
