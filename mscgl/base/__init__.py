"""What every layer needs, and nothing about graphs: errors, settings, atomic files, the terminal."""
