"""Many runs: comparing methods and tuning settings."""
