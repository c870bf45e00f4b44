"""A job service on FastAPI that embeds Hostler, and runs its jobs as local processes.

    JOBS_TOKEN=secret python examples/job_service FOLDER [--kubeconfig FILE]

FOLDER gets each job's output, and the state file unless a real API server keeps the state.
"""

import argparse
import asyncio
import os
from pathlib import Path

import hypercorn.asyncio
from routes import make_app

parser = argparse.ArgumentParser(
    "job_service", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
)
parser.add_argument("folder", type=Path)
parser.add_argument("--kubeconfig", type=Path)
parser.add_argument("--config", type=Path, default=Path(__file__).with_name("profile.toml"))
parser.add_argument("--port", type=int, default=8000)
arguments = parser.parse_args()
if not (token := os.environ.pop("JOBS_TOKEN", "")):
    parser.error("set JOBS_TOKEN: whoever has it can run commands as you")

arguments.folder.mkdir(0o700, parents=True, exist_ok=True)
app = make_app(arguments.folder, arguments.config, arguments.kubeconfig, token)
asyncio.run(hypercorn.asyncio.serve(app, hypercorn.Config.from_mapping(bind=f"127.0.0.1:{arguments.port}")))
