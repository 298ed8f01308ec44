"""`make gpu-check`: check.py BUILD [STAGE...] runs what needs hardware and writes one report.

Without names it runs the stages that have not passed on this source and GPU. It needs no
network.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OFFLINE = ROOT / ".offline"
STAGE_LIMIT_S, TOTAL_LIMIT_S = 480, 1500  # On 16 cores.


def stages(build):
    """The commands of each stage. Those that no simulation can stand for come first."""
    ksweep, cores = build / "bin/ksweep", str(min(len(os.sched_getaffinity(0)), 16))
    configure = ["cmake", "-S", ROOT, "-B", build, f"-DKSWEEP_PYTHON={sys.executable}"]
    if OFFLINE.exists():
        configure += [f"-DCMAKE_PREFIX_PATH={OFFLINE}/usr", f"-DKSWEEP_DOWNLOAD_DIR={OFFLINE}"]
    pytest = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-rs"]
    bench = [sys.executable, "tests/bench/gpu.py", build]
    sample = build / "gpu-check/sample"
    sanitizer = [
        "compute-sanitizer",
        "--error-exitcode",
        "1",
        "--kernel-name",
        "kns=householder",
        "--tool",
    ]
    paths, tuned = build / "tests/householder_paths.so", build / "gpu-check/paths"
    each_path = "-a path=registers,shared,streamed,wy32 -a b=3 -a d=7,900 -a r=7,33 --budget 1ms"
    kernels = ("registers,d=7,r=7", "shared,d=900,r=7", "streamed,d=900,r=7", "wy32,d=900,r=33")
    space = "-a path=chosen,registers,shared,streamed,wy32,wy64,wy128 --over path --budget 50ms"
    space += " -a b=1,32,512 -a d=16,128,1024 -a r=4,32,128,1024 --replicates 3 --max-replicates 3"
    on_gpu = ["-a", "pass=fwd_bwd", "--device", "cuda", "-o"]
    return {
        "build": [configure, ["cmake", "--build", build, "-j", cores, "-t", "all", "benchmarks"]],
        "doctor": [[ksweep, "doctor", "--device", "cuda"]],
        "accuracy": [[*bench, "spin", "streams", "cupti", "do_bench"]],
        "timing": [[*pytest, "tests/gpu/test_gpu_timing.py"]],
        "answers": [[*pytest, "tests/gpu/test_gpu_answers.py", "tests/e2e/test_operator.py"]],
        "faults": [[*pytest, "tests/gpu/test_gpu_faults.py"]],
        "sanitizer": [
            ["rm", "-rf", sample],
            [ksweep, "run", paths, *each_path.split(), *on_gpu, sample],
            *(
                [*sanitizer, tool, ksweep, "replay", sample, "--once", "--case", f"path={case}"]
                for tool in ("memcheck", "racecheck", "synccheck")
                for case in kernels
            ),
        ],
        "counters": [[*pytest, "tests/gpu/test_gpu_nsight.py"]],
        "tune": [
            ["rm", "-rf", tuned],
            [ksweep, "tune", paths, *space.split(), *on_gpu, tuned],
            [ksweep, "export", tuned, "--layout", "dispatch", "-o", f"{tuned}.h"],
        ],
        "bench": [[*bench, "householder"]],
    }


def source_digest():
    folders = ("cmake", "harness", "kernels", "profiling", "scenarios", "tests")
    files = sorted(p for f in folders for p in (ROOT / f).rglob("*.*") if p.suffix != ".pyc")
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def run_stage(commands, build, log, seconds):
    """Whether every command succeeded in time. Their output goes to the log."""
    paths = [OFFLINE / "python", os.environ.get("PYTHONPATH", "")]
    env = os.environ | {"KSWEEP_BUILD": str(build), "KSWEEP_REQUIRE_GPU": "1"}
    env |= {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PYTHONUNBUFFERED": "1"}
    deadline = time.monotonic() + seconds
    with log.open("w") as file:
        for command in commands:
            if not shutil.which(command[0]):
                print(f"{command[0]} was not found", file=file)
                return False
            limit = ["timeout", str(max(1, round(deadline - time.monotonic())))]
            output = {"stdout": file, "stderr": subprocess.STDOUT}
            status = subprocess.run([*limit, *command], cwd=ROOT, env=env, **output).returncode
            if status == 124:
                print(f"\nStopped after {seconds:.0f} s", file=file)
            if status != 0:
                return False
    return True


def name_of_gpu():
    """Asked in another process, so that this one holds no context."""
    question = [sys.executable, "-c", "import torch; print(torch.cuda.get_device_name())"]
    return subprocess.run(question, capture_output=True, text=True).stdout.strip() or "no GPU"


def write_report(folder, gpu, names, state):
    lines = [f"# GPU check: {gpu}", "", "| Stage | Result | Seconds |", "|---|---|--:|"]
    for name in names:
        result = state.get(name, {"result": "not run", "seconds": ""})
        lines.append(f"| {name} | {result['result']} | {result['seconds']} |")
    for name in filter(state.get, names):
        output = (folder / f"{name}.log").read_text(errors="replace").splitlines()
        quiet = name == "build" and state[name]["result"] == "passed"
        lines += ["", f"## {name}", "", "```", *output[-3 if quiet else -150 :], "```"]
    (folder / "report.md").write_text("\n".join(lines) + "\n")


def main(build, wanted):
    known, folder = stages(build), build / "gpu-check"
    if unknown := set(wanted) - set(known):
        sys.exit(f"unknown stage {unknown.pop()}; choose from {', '.join(known)}")
    slowness = max(1, 16 / len(os.sched_getaffinity(0)))
    deadline = time.monotonic() + TOTAL_LIMIT_S * slowness
    gpu = name_of_gpu()
    digest = f"{source_digest()} on {gpu}"
    folder.mkdir(parents=True, exist_ok=True)
    saved = folder / "state.json"
    state = json.loads(saved.read_text()) if saved.exists() else {}
    state = {name: result for name, result in state.items() if result["source"] == digest}
    passed = {name for name, result in state.items() if result["result"] == "passed"}
    due = [name for name in known if (name in wanted if wanted else name not in passed)]
    if "build" not in {*passed, *due}:
        due.insert(0, "build")
    failed = False
    for name in due:
        start = time.monotonic()
        seconds = min(STAGE_LIMIT_S * slowness, deadline - start)
        if seconds < 10:
            print(f"No time is left for {name}. The same command goes on from there.")
            failed = True
            break
        log = folder / f"{name}.log"
        result = "passed" if run_stage(known[name], build, log, seconds) else "FAILED"
        state[name] = {"result": result, "seconds": round(time.monotonic() - start)}
        state[name]["source"] = digest
        saved.write_text(json.dumps(state))
        write_report(folder, gpu, known, state)
        print(f"{name}: {result} in {state[name]['seconds']} s", flush=True)
        failed |= result != "passed"
        if failed and name == "build":
            break
    print(f"The report is {folder / 'report.md'}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
