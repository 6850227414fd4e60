from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters.models import openai_responses

TEXT = st.text(max_size=5)
CALL = {"call_id": TEXT, "name": TEXT}


def item(kind, **fields):
    return st.fixed_dictionaries({"type": st.just(kind), **fields})


OUTPUT = st.one_of(
    item("message", role=st.just("assistant"), content=st.lists(item("output_text", text=TEXT))),
    item("reasoning", encrypted_content=TEXT),
    item("function_call", arguments=TEXT, **CALL),
    item("custom_tool_call", input=TEXT, **CALL),
    item("tool_search_call", call_id=TEXT, arguments=st.dictionaries(TEXT, TEXT, max_size=1)),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(OUTPUT, max_size=5))
def test_a_reply_reads_the_same_when_it_comes_back_in_the_next_request(output):
    reply = openai_responses.read({"status": "completed", "output": output}).message
    asked = [{"role": "user", "content": "Hello"}]
    spoke = any(each["type"] != "reasoning" for each in output)
    assert openai_responses.to_chat([*asked, *output]) == [*asked, *[reply] * spoke]
    calls = [each["call_id"] for each in output if "call_id" in each]
    assert [call["id"] for call in reply.get("tool_calls", ())] == calls
