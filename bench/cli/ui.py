"""`ui`: MLflow's UI on a results folder."""

import argparse
from contextlib import suppress

from bench.cli import add_results_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_results_option(parser)
    parser.add_argument("--port", type=int, default=5050, help="on 127.0.0.1; 0 takes any free one (default: 5050)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> None:
    import threading
    import webbrowser

    from bench.tracking.ui_server import UiServer

    server = UiServer(args.results, args.port)
    links = server.study_links()
    lines = [f"  {name}: {link}" for name, link in links.items()]
    print(f"MLflow's UI is at {server.address} (Ctrl-C stops it).", *lines, sep="\n", flush=True)
    if not args.no_browser:
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=([*links.values(), server.address][0],), daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.serve()
