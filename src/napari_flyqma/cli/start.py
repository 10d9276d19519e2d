"""The entry point. It imports nothing before it can catch Ctrl-C."""

INTERRUPTED = 130


def main() -> None:
    """Run the command, and end quietly on Ctrl-C at any moment."""
    pressed = False

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    try:
        import atexit
        import gc
        import signal

        from napari_flyqma.model.parallel import collect_less_often

        collect_less_often()
        atexit.register(gc.freeze)  # Python would search all that is loaded for garbage before it ends
        # A job in the background ignores Ctrl-C, and must go on so.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
        from napari_flyqma.cli import app

        app.main()
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    except Exception:
        if pressed:  # a compiled module that is interrupted as it loads raises ImportError instead
            raise SystemExit(INTERRUPTED) from None
        raise
