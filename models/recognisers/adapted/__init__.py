"""The default recogniser: a GMM supervector system with NAP and AS-norm."""
