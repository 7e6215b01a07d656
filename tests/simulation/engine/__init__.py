"""Virtual threads and clocks, and the dice that decide on faults."""
