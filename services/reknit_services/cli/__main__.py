from reknit_services.cli.main import main

main()
