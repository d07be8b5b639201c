"""What runs on a timer: lanes of tasks, samplers, upkeep and the watchdog."""
