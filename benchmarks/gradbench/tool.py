"""retrograd as a GradBench tool: JSON requests on stdin, one reply a line on stdout.

Each eval is a module of `objectives`. A function of it takes the fields of an input, converts
them, and returns the work to time. That runs once beforehand, which is reported as `compile`.
"""

import importlib
import json
import sys
import time
import traceback


def timed(name, work):
    start = time.perf_counter_ns()
    output = work()
    return output, {"name": name, "nanoseconds": time.perf_counter_ns() - start}


def load(message):
    return importlib.import_module(f"objectives.{message['module']}")


def evaluate(message):
    given = message["input"]
    fields = dict(given) if isinstance(given, dict) else {"x": given, "min_seconds": 0}
    runs, nanoseconds = fields.pop("min_runs", 1), 1e9 * fields.pop("min_seconds", 1)
    work = getattr(load(message), message["function"])(**fields)
    output, timing = timed("compile", work)
    timings = [timing]
    while runs > 0 or nanoseconds > 0:
        output, timing = timed("evaluate", work)
        timings.append(timing)
        runs, nanoseconds = runs - 1, nanoseconds - timing["nanoseconds"]
    return {"output": output, "timings": timings}


def answer(message):
    try:
        match message["kind"]:
            case "start":
                return {"tool": "retrograd"}
            case "define":
                load(message)
                return {"success": True}
            case "evaluate":
                return {"success": True, **evaluate(message)}
    except Exception:
        return {"success": False, "error": traceback.format_exc()}
    return {}


def main():
    for message in map(json.loads, sys.stdin):
        reply = {"id": message["id"], **answer(message)}
        print(json.dumps(reply, default=lambda array: array.tolist()), flush=True)


if __name__ == "__main__":
    main()
