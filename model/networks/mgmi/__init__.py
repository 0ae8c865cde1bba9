"""MGMI-CEHCN, the default model."""
