"""Time every public feature, through the API and the command line, beside its peer.

    python benchmarks/speed.py                # every group but "huge"; prints Markdown
    python benchmarks/speed.py rows layouts   # some groups
    python benchmarks/speed.py huge           # writes a 10 GB file to the temporary folder

Each time is the least of several runs, taken after a pause that lets BLAS threads go to sleep.
"""

import argparse
import time

import speed_api
import speed_commands
import speed_models

GROUPS = speed_api.GROUPS | speed_models.GROUPS | speed_commands.GROUPS
HEADER = "| Case | Time | Peer's time over ours |\n|---|---|---|"


def seconds(call, budget=0.8):
    time.sleep(0.3)
    times = []
    while sum(times) < budget or (len(times) < 3 and sum(times) < 10 * budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}")
    for name in parser.parse_args().groups or [name for name in GROUPS if name != "huge"]:
        print(f"\n### {GROUPS[name].__doc__}\n\n{HEADER}")
        for case, ours, peers, *notes in GROUPS[name]():
            own = seconds(ours)
            ratios = [f"{peer} {seconds(call) / own:.3g}" for peer, call in peers.items()]
            shown = f"{own * 1000:.3g} ms" if own < 1 else f"{own:.3g} s"
            shown += "".join(f", {note()}" for note in notes)
            print(f"| {case} | {shown} | {'; '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
