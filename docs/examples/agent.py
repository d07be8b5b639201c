"""The smallest agent for a `command` schedule: it asks an OpenAI-compatible tier, and writes answer.txt."""

import json
import os
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

body = {
    "model": os.environ["SOAKD_MODEL"],
    "messages": [{"role": "user", "content": sys.stdin.read()}],
    "max_tokens": 32,
}
request = Request(
    f"{os.environ['SOAKD_URL'].removesuffix('/v1')}/v1/chat/completions",
    json.dumps(body).encode(),
    {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('SOAKD_API_KEY', '')}"},
)
with build_opener(ProxyHandler({})).open(request) as response:
    Path("answer.txt").write_text(json.load(response)["choices"][0]["message"]["content"])
