from damsl_toolkit.cli import main

main()
