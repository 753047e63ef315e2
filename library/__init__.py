"""What `import speakerd` offers, and the commands use: recognition without a broker."""
