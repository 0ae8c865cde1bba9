"""`python -m mgmi.cli`, for launchers such as torchrun."""

from mgmi.cli.main import main

main()
