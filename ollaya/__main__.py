import sys

from ollaya.cli import main

if __name__ == "__main__":
    sys.exit(main())
