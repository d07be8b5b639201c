"""What every layer needs: units, durations, formatting, clocks and errors."""
