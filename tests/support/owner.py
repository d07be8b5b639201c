"""A server's owner, whose agent has a long system prompt."""

import json
import socket

import httpx

SYSTEM = "You are the secret butler of the house. " * 40
PATHS = {"ollama": "/api/chat", "openai": "/v1/chat/completions", "anthropic": "/v1/messages"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def client():
    return httpx.Client(trust_env=False, verify=False, timeout=60)  # plain HTTP: load no certificates


def request(text="hello there my good friend", **more):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
    return {"model": "tiny", "messages": messages, "stream": True} | more


def chat(url, api="ollama", text="hello there my good friend", headers=None, **more):
    with client() as http:
        return http.post(url + PATHS[api], content=json.dumps(request(text, **more)), headers=headers)


def is_owners(asked):
    return SYSTEM in json.dumps(asked.body)


def gateway_table(server, **settings):
    """The table, and the URL that the agent is pointed at."""
    port = free_port()
    return {"listen": f"127.0.0.1:{port}", "url": server.url} | settings, f"http://127.0.0.1:{port}"


def answers(url, **headers):
    try:
        with client() as http:
            return http.get(f"{url}/v1/models", headers=headers).is_success
    except httpx.TransportError:
        return False
