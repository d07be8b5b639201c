"""Running a round of tasks on a tier, and the records that it leaves."""
