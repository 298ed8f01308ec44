"""A script of 200 calls of Timer, on 100 shapes: timer_script.py FILE SECONDS saves its times."""

import json
import sys
from pathlib import Path

import torch
from torch.utils.benchmark import Timer

STATEMENTS = {"softmax": "x.softmax(-1)", "by hand": "(e := x.exp()) / e.sum(-1, keepdim=True)"}
times = []
for rows in range(8, 88, 8):
    for columns in range(64, 704, 64):
        x = torch.randn(rows, columns)
        for name, statement in STATEMENTS.items():
            labels = {"sub_label": f"{rows}x{columns}", "description": name}
            timer = Timer(statement, globals={"x": x}, **labels)
            times.append(timer.blocked_autorange(min_run_time=float(sys.argv[2])).median)
Path(sys.argv[1]).write_text(json.dumps(times))
