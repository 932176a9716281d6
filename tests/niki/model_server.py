"""A scripted OpenAI-compatible server for the real niki, and a launcher that runs a command against it.

Usage, inside a network namespace: model_server.py LOG COMMAND...
Each request is appended to LOG as one JSON line. The replies are scripted and measure nothing.
"""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "dummy-key-for-loopback"
PROMPT_TOKENS, COMPLETION_TOKENS = 1000, 100

ROLE_PHRASES = {
    "security_auditor": "security auditing agent",
    "reviewer": "code review agent",
    "red": "RED agent",
    "tester": "testing agent",
    "coder": "implementation agent",
    "planner": "planning agent",
}
FINDING = "User input reaches the query, which allows injection."


def artifact(role, prompt, marker):
    """The Reviewer reports the defect of a case marked "plain", and of any other only after Red has."""
    if role == "planner":
        return {
            "summary": f"CASE-{marker}",
            "approach": "Edit the file.",
            "files_to_modify": [{"path": "app.py", "action": "modify", "description": "The change."}],
            "acceptance_criteria": ["It works."],
            "constraints": ["None."],
            "estimated_complexity": "low",  # at which topology "auto" would drop the review
        }
    if role == "coder":
        return {
            "edits": [{"search": "answer = 1", "replace": "answer = 2"}],
            "files_changed": [{"path": "app.py", "action": "modify"}],
            "implementation_notes": "Done.",
            "spec_adherence": "Full.",
        }
    if role == "tester":
        counts = {"total": 1, "passed": 1, "failed": 0, "skipped": 0, "errors": 0}
        test = {"name": "t", "file_path": "t.py", "description": "A test.", "status": "passed"}
        return {
            "tests_written": [test],
            "test_results": counts,
            "edge_cases_found": [],
            "tester_notes": "Ok.",
        }
    flaw = {"severity": "major", "category": "security"}
    if role == "red":
        challenge = {"id": "scripted-challenge", **flaw, "claim": FINDING, "confidence": 9}
        return {"overall_red_assessment": "One flaw.", "challenges": [challenge]}
    challenged = "scripted-challenge" in prompt
    found = challenged or "plain" in (marker or "")
    upheld = {"challenge_id": "scripted-challenge", "disposition": "upheld", "rationale": "It holds."}
    return {
        "verdict": "revision_needed" if found else "approved",
        "overall_assessment": "Reviewed.",
        "quality_scores": dict.fromkeys(
            ("correctness", "code_quality", "test_coverage", "spec_adherence"), 7
        ),
        "issues": [{**flaw, "description": FINDING}] if found else [],
        "strengths": ["Short."],
        **({"red_reconciliation": [upheld]} if challenged else {}),
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][0]["content"]
        role = next(role for role, phrase in ROLE_PHRASES.items() if phrase in prompt)
        marker = next(iter(re.findall(r"CASE-([a-z-]+)", prompt)), None)
        seen = {key: request[key] for key in ("model", "max_tokens", "temperature")}
        with open(self.server.log, "a", encoding="utf-8") as log:
            log.write(json.dumps({"role": role, "case": marker, **seen}) + "\n")
        if self.headers["Authorization"] != f"Bearer {KEY}":
            self.reply(401, json.dumps({"error": {"message": "Incorrect API key provided."}}))
            return
        chunks = [
            {"choices": [{"delta": {"content": json.dumps(artifact(role, prompt, marker))}}]},
            {"usage": {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}},
        ]
        self.reply(200, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks))

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # The namespace is private, so the port is free; a fixed one keeps trial ids equal between commands.
    with ThreadingHTTPServer(("127.0.0.1", 8642), Handler) as server:
        server.log = sys.argv[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"OPENAI_API_KEY": KEY, **os.environ, "OPENAI_BASE_URL": "http://127.0.0.1:8642/v1"}
        sys.exit(subprocess.run(sys.argv[2:], env=env, check=False).returncode)
