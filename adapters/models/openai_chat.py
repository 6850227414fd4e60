"""OpenAI's chat completions, as OpenAI and the many compatible servers speak them."""

import re

from germline.adapters.models.config import ModelConfig
from germline.adapters.models.wire import (
    Json,
    Reply,
    Tokens,
    count,
    encode,
    text_of,
    without_nulls,
)

PATH = "/chat/completions"

# Reasoning models on some endpoints need these back with the results of their tool calls.
REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")
_LEADING_THOUGHT = re.compile(r"\s*<(think|thinking|thought)>.*?(?:</\1>\s*|\Z)", re.DOTALL)


def settings(config: ModelConfig) -> Json:
    return without_nulls(
        temperature=config.temperature,
        top_p=config.top_p,
        reasoning_effort=config.reasoning_effort,
    )


def from_chat(request: Json) -> Json:
    return request


def read(body: Json) -> Reply:
    choice = body["choices"][0]
    if choice.get("finish_reason") == "error":
        raise ValueError("the reply broke off")
    sent = choice["message"]
    text = text_of(sent.get("content") or sent.get("refusal"))
    message: Json = {"role": "assistant", "content": without_reasoning(text)}
    if calls := sent.get("tool_calls"):
        message["tool_calls"] = [_tool_call(call, index) for index, call in enumerate(calls)]
        message |= {name: sent[name] for name in REASONING_FIELDS if sent.get(name)}
    return Reply(
        message,
        read_tokens(body["usage"], "prompt", "completion") if body.get("usage") else None,
        truncated=choice.get("finish_reason") in ("length", "model_length"),
        filtered=choice.get("finish_reason") == "content_filter",
        body=body,
    )


def without_reasoning(text: str) -> str:
    """Drop the thinking that open models put before an answer, and keep tags inside one."""
    if thought := _LEADING_THOUGHT.match(text):
        return text[thought.end() :]
    # Some chat templates open the tag in the prompt, so the reply only closes it.
    before, closed, after = text.partition("\n</think>\n")
    quoted = (
        "<think>" in before
        or before.count("```") % 2
        or before.count("<<<<<<<") > before.count(">>>>>>>")
    )
    return after.lstrip() if closed and not quoted else text


def _tool_call(call: Json, index: int) -> Json:
    """Mend what local servers get wrong: no id, or arguments that are not a string."""
    arguments = call["function"].get("arguments") or {}
    function = {
        "name": call["function"]["name"],
        "arguments": arguments if isinstance(arguments, str) else encode(arguments).decode(),
    }
    return call | {
        "id": call.get("id") or f"call_{index}",
        "type": "function",
        "function": function,
    }


def read_tokens(usage: Json, asked: str, written: str) -> Tokens:
    """OpenAI's two protocols count alike, under different names."""
    details = usage.get(f"{asked}_tokens_details") or {}
    prompt = count(usage, f"{asked}_tokens")
    cache_read = min(prompt, count(details, "cached_tokens"))
    return Tokens(
        input=prompt,
        # Some endpoints bill for reasoning but count it only in the total.
        output=max(count(usage, f"{written}_tokens"), count(usage, "total_tokens") - prompt),
        cache_read=cache_read,
        cache_write=min(prompt - cache_read, count(details, "cache_write_tokens")),
    )
