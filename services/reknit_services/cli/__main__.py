"""`python -m reknit_services.cli`."""

from reknit_services.cli.main import main

main()
