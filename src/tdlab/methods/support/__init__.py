"""What methods are built from: settings, schedules, exploration and memory."""
