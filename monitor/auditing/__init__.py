"""The investigation of a period: `sampling` counts it, `analyses` study it, `findings` sums up."""
