"""Many fits side by side: comparisons, ablations, sweeps and tuning."""
