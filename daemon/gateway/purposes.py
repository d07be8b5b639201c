"""What an agent's own words and headers say about a call: whose it is, and what it is for."""

import re
from collections.abc import Mapping

from soakd.common.known_agents import KNOWN_AGENTS, KnownAgent
from soakd.daemon.gateway.prompt import AgentPrompt

DELEGATING_TOOL = re.compile(r"(?i)^(task|agent)$|delegate|sub_?agent|spawn")
_START = 400  # characters of a message, in which it says what it is
_SESSION_HEADERS = (
    b"x-session-id",
    b"x-claude-code-session-id",
    b"x-openwebui-chat-id",
    b"x-conversation-id",
    b"session-id",
    b"session_id",
)
_TITLE = re.compile(r"(?is)title generator|\btitle\b.{0,80}\b(conversation|chat|thread|session)\b|^### Task:")
_SUMMARY = re.compile(
    r"(?i)summari[sz]ation (agent|assistant)|summar\w+ (of )?(\w+ ){0,3}(conversation|chat)"
)
# Sent with the whole conversation and its tools, so only words that no person would type can tell them.
_REVIEW = re.compile(r"Review the conversation above and (consider|update)")
_CHECKPOINT = re.compile(
    r"(?i)task is to create a detailed summary of the conv|context checkpoint compaction"
)
_AFTER_COMPACTION = re.compile(
    r"(?i)compact(ed|ion)|summary.{0,40}conversation|conversation summary|continued from a previous"
    r"|what did we do so far"
)
_AGENTS_OWN = re.compile(
    r"\s*(\[System:|Continue if you have next steps|<tool_res|Observation:|\[[^\]]{1,200}\] Result:)"
)
_INVITES_SILENCE = re.compile(r"NO_REPLY|HEARTBEAT_OK|\[SILENT\]|(?i:(say|reply with) nothing|stay silent)")
_DELIVERS = re.compile(
    r'(?i)(\[|"name":)"(\w{0,40}_)?(message|send|reply|notify|react|tts|yield)(_(message|user))?"'
)
_TIDIES_UP = re.compile(r'(?i)(\[|"name":)"(memory|todo_?(write)?|skill_manage)"')


def agent_of(prompt: AgentPrompt) -> KnownAgent | None:
    start = prompt.system[: 5 * _START]
    return next((agent for agent in KNOWN_AGENTS.values() if agent.mark in start), None)


def session_in(headers: Mapping[bytes, bytes]) -> int | None:
    return next((hash(headers[name]) for name in _SESSION_HEADERS if headers.get(name)), None)


def turn_in(headers: Mapping[bytes, bytes], agent: KnownAgent | None) -> int | None:
    value = headers.get(agent.turn_header.encode()) if agent and agent.turn_header else None
    return hash(value.rsplit(b"-", 2)[0]) if value else None


def side_purpose(prompt: AgentPrompt, *, has_usual_system: bool) -> str | None:
    """With a conversation's usual system prompt, it may be a person who asks for a title or a summary."""
    last = prompt.history[-1].text[:_START] if prompt.history else ""
    if _REVIEW.match(last):
        return "review"
    if _CHECKPOINT.search(last):
        return "summary"
    if prompt.tools or has_usual_system:
        return None
    start = f"{prompt.system[:_START]}\n{last}".strip()
    return "summary" if _SUMMARY.search(start) else "title" if _TITLE.search(start) else None


def may_be_silent(prompt: AgentPrompt) -> bool:
    """Whether an empty reply is an answer: the model has had its say, or was told that it need have none."""
    tail = prompt.tail
    if not tail or any(x.role == "user" and _INVITES_SILENCE.search(x.text[-5 * _START :]) for x in tail):
        return True
    if tail[0].role != "tool" or not prompt.has_replies:
        return False
    last = prompt.history[-len(tail) - 1]
    return bool(_DELIVERS.search(last.other) or (last.text.strip() and _TIDIES_UP.search(last.other)))


def starts_with_summary(prompt: AgentPrompt) -> bool:
    return any(_AFTER_COMPACTION.search(message.text[:_START]) for message in prompt.history[:6])


def is_agents_own(text: str) -> bool:
    """Of a user message: a nudge, or a tool's result from an agent without native tool calls."""
    return bool(_AGENTS_OWN.match(text[:_START]))


def resumes(text: str) -> bool:
    """Of a user message that the agent has reworded for a retry."""
    return "Continue the current task from the existing transcript" in text[-_START:]
