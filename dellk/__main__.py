"""Starts the program."""

import atexit
import gc


def main() -> None:
    # Collecting garbage during the imports and at exit finds none, and takes a tenth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from dellk.commands.main import main

    main()


if __name__ == "__main__":
    main()
