"""``python -m bayesel`` is the ``bayesel`` command."""

from bayesel.cli.app import main

if __name__ == "__main__":
    main()
