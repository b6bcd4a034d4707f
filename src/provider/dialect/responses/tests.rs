use serde_json::json;

use super::super::testing::{body, conversation, events, read};
use crate::provider::dialect::Dialect;
use crate::provider::fault::Cause;
use crate::types::FinishReason;

#[test]
fn a_conversation_is_written_as_items() {
    let (messages, tools) = conversation();
    let config =
        json!({"model": "openai/m", "sampling": {"max_tokens": 9, "reasoning_effort": "low"}});
    let expected = json!({"model": "m", "max_output_tokens": 9, "reasoning": {"effort": "low"},
            "store": false, "include": ["reasoning.encrypted_content"],
            "input": [
                {"type": "message", "role": "system", "content": "Be brief."},
                {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "What?"},
                    {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}]},
                {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{\"x\":1}"},
                {"type": "function_call_output", "call_id": "c1", "output": "a cat"}],
            "tools": [{"type": "function", "name": "look", "description": "Looks.",
                "parameters": {"type": "object"}, "strict": false}]});
    assert_eq!(body(Dialect::Responses, config, messages, &tools), expected);
}

#[test]
fn encrypted_reasoning_goes_back_unchanged_whether_or_not_it_was_streamed() {
    let output = json!([
            {"type": "reasoning", "id": "r", "summary": [{"text": "hm"}], "encrypted_content": "xyz"},
            {"type": "message", "role": "assistant", "phase": "commentary", "content": [{"text": "Looking."}]},
            {"type": "function_call", "id": "f", "call_id": "c1", "name": "look", "arguments": "{}"}]);
    let usage = json!({"input_tokens": 37, "input_tokens_details": {"cached_tokens": 36},
            "output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 5}});
    let whole = json!({"status": "completed", "error": null, "output": output, "usage": usage});
    let reply = read(Dialect::Responses, whole).unwrap();

    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let mut stream: Vec<_> = output.as_array().unwrap().iter().map(done).collect();
    assert_eq!(read(Dialect::Responses, events(&stream)).unwrap_err().cause, Cause::Broken);
    stream.push(json!({"type": "response.completed", "response": {"output": [], "usage": usage}}));
    assert_eq!(read(Dialect::Responses, events(&stream)).unwrap(), reply);

    assert_eq!(
        (&*reply.message.text(), reply.message.reasoning.as_deref()),
        ("Looking.", Some("hm"))
    );
    assert_eq!((reply.usage.cached_tokens, reply.usage.reasoning_tokens), (Some(36), Some(5)));
    assert_eq!(reply.message.tool_calls[0].id, "c1");
    let sent = body(Dialect::Responses, json!({"model": "openai/m"}), vec![reply.message], &[]);
    assert_eq!(sent["input"], output);
}

#[test]
fn an_incomplete_response_is_a_reply_and_a_failed_one_is_not() {
    let cut = json!({"status": "incomplete", "output": [], "incomplete_details": {"reason": "max_output_tokens"}});
    assert_eq!(read(Dialect::Responses, cut).unwrap().finish_reason, Some(FinishReason::Length));
    for (event, cause) in [
        (
            json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}),
            Cause::Overflow,
        ),
        (json!({"type": "response.failed", "response": {}}), Cause::Broken),
        (
            json!({"type": "error", "code": "rate_limit_exceeded", "message": "Slow."}),
            Cause::RateLimited,
        ),
    ] {
        assert_eq!(read(Dialect::Responses, events(&[event])).unwrap_err().cause, cause);
    }
}
