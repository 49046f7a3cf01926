"""Conversations in users' files and lists."""

import ast
import json
from collections.abc import Mapping
from typing import Any

from varilens.core.errors import InputError
from varilens.models.chat import Chat, Conversation, is_chat

CHAT_KEYS = ("messages", "conversations", "conversation")
SYSTEM_KEYS = ("system", "system_prompt")


def conversation_in(entry: Any, place: str) -> Conversation | None:
    """A list of messages, or an object with one under a key such as "messages". Else None."""
    system = None
    if isinstance(entry, Mapping):
        fields = {str(key).strip().casefold(): value for key, value in entry.items()}
        entry = next((fields[key] for key in CHAT_KEYS if is_chat(fields.get(key))), None)
        system = next((fields[key] for key in SYSTEM_KEYS if fields.get(key)), None)
    # Exports of chat apps have "messages" too, with other keys.
    if is_chat(entry) and ("role" in entry[0] or {"from", "value"} <= entry[0].keys()):
        return with_system(entry, system, place)
    return None


def with_system(chat: Chat, system: object, place: str) -> Conversation:
    """A system prompt that is kept beside a chat is its first message, once."""
    found, first = Conversation.of(chat, place), {"role": "system", "content": system}
    if not system or first.items() <= found.messages[0].items():
        return found
    return Conversation.of([first, *found.messages], place)


def messages_in_cell(cell: Any, place: str) -> Any:
    """A CSV file holds a list of messages as JSON, or as pandas prints it. Other cells stay."""
    if not (isinstance(cell, str) and "".join(cell[:20].split()).startswith("[{")):
        return cell
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(cell.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    raise InputError(f"{place} has messages that are not valid JSON; give them as JSON Lines")
