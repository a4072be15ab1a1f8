"""`python -m bench`, which is how torchrun starts the command."""

from bench.cli.main import main

if __name__ == "__main__":
    main()
