"""``python -m kcml_framework.cli``."""

from kcml_framework.cli import main

if __name__ == "__main__":
    main(prog_name="kcml")
