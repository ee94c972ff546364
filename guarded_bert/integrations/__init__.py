"""What the frameworks do, reported to the monitor. No decision is made here."""
