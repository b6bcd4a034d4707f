//! What is sent, and what is recorded of each server's way of replying.

use futures_util::stream;
use serde_json::{Value, json};

use super::{eval, events, json, reset_after, streamed, trickle};
use crate::support::{MockModel, Project, Reply};

/// What is recorded of each task's one call, in the order of the tasks.
fn recorded(project: &Project) -> Vec<Value> {
    let query = "SELECT m.content, m.reasoning, c.finish_reason, c.input_tokens, c.cached_tokens, \
        c.output_tokens FROM calls c JOIN messages m ON m.trace_id = c.trace_id AND m.sampled \
        JOIN tasks t ON t.task_key = c.task_key ORDER BY t.idx";
    project.rows(query).as_array().unwrap().clone()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}], "usage": null})
}

#[test]
fn every_chat_servers_reply_is_recorded_alike_whatever_was_asked_for() {
    let model = MockModel::start(|request| {
        let usage = json!({"prompt_tokens": 37, "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": 36}, "completion_tokens_details": null});
        let deepseek =
            json!({"prompt_tokens": 37, "completion_tokens": 9, "prompt_cache_hit_tokens": 36});
        let whole = |mut message: Value, usage| {
            message["content"] = "Voilà 🙂".into();
            json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})
        };
        let finish =
            |usage| json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage});
        let said = events(&[
            delta(json!({"role": "assistant", "content": null, "reasoning_content": "h"})),
            delta(json!({"reasoning_content": "m"})),
            delta(json!({"content": "Voilà 🙂"})),
        ]);
        let ended = events(&[finish(Value::Null), json!({"choices": [], "usage": usage})]);
        match request.task() {
            0 => json(200, whole(json!({"reasoning": "hm"}), usage)),
            1 => json(200, whole(json!({"reasoning": "hm", "reasoning_content": "hm"}), usage)),
            2 => json(200, whole(json!({"reasoning_details": [{"text": "hm"}]}), usage)),
            3 => {
                streamed(&format!("\n\n\n{}", whole(json!({"reasoning_content": "hm"}), deepseek)))
            }
            4 => streamed(&format!(": PROCESSING\n\n{said}{ended}data: [DONE]\n\n")),
            5 => streamed(&format!("{said}{}data: [DONE]", events(&[finish(deepseek)]))),
            6 => reset_after(&format!("{said}{ended}")),
            _ => trickle(&format!("{said}{ended}data: [DONE]\n\n"), stream::pending()),
        }
    });
    for flags in ["", "--client.stream"] {
        let project = Project::with_sums(8);
        eval(&project, &model, flags).ok();
        assert_eq!(recorded(&project), vec![json!(["Voilà 🙂", "hm", "stop", 37, 36, 9]); 8]);
    }
    let asked = |at: usize| model.requests()[at].body["stream_options"].clone();
    assert_eq!(
        [asked(0), asked(8), model.count().into()],
        [json!(null), json!({"include_usage": true}), json!(16)]
    );
}

#[test]
fn the_messages_dialect_is_recorded_with_thinking_and_cached_tokens() {
    let model = MockModel::start(|request| {
        let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 36, "output_tokens": 9});
        let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "s"});
        let text = json!({"type": "text", "text": "0"});
        if request.body["stream"] != true {
            return json(
                200,
                json!({"content": [thinking, text], "stop_reason": "max_tokens", "usage": usage}),
            );
        }
        streamed(&events(&[
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "content_block_start", "index": 0, "content_block": thinking}),
            json!({"type": "ping"}),
            json!({"type": "content_block_start", "index": 1, "content_block": {"type": "text"}}),
            json!({"type": "content_block_delta", "index": 1, "delta": {"text": "0"}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": usage}),
            json!({"type": "message_stop"}),
        ]))
    });
    for flags in ["", "--client.stream"] {
        let project = Project::with_sums(1).env("KEY", "k");
        eval(
            &project,
            &model,
            &format!("--client.dialect messages --client.api-key-var KEY {flags}"),
        )
        .ok();
        assert_eq!(recorded(&project), [json!(["0", "hm", "length", 37, 36, 9])]);
    }
    let request = &model.requests()[0];
    assert_eq!((&*request.path, &request.body["max_tokens"]), ("/v1/messages", &json!(8192)));
    assert_eq!(
        [&request.headers["x-api-key"], &request.headers["anthropic-version"]],
        ["k", "2023-06-01"]
    );
}

#[test]
fn a_response_that_used_its_whole_limit_is_truncated_though_it_says_completed() {
    let model = MockModel::start(|request| {
        let response = json!({"status": "completed", "error": null,
            "output": [{"type": "reasoning", "summary": [{"text": "hm"}]},
                {"type": "message", "content": [{"type": "output_text", "text": "0"}]}],
            "usage": {"input_tokens": 37, "input_tokens_details": {"cached_tokens": 36}, "output_tokens": 9}});
        match request.body["stream"].as_bool() {
            None => json(200, response),
            Some(_) => {
                streamed(&events(&[json!({"type": "response.completed", "response": response})]))
            }
        }
    });
    for (flags, finish) in [("9", "length"), ("9 --client.stream", "length"), ("10", "stop")] {
        let project = Project::with_sums(1);
        eval(
            &project,
            &model,
            &format!("--client.dialect responses --sampling.max-tokens {flags}"),
        )
        .ok();
        assert_eq!(recorded(&project), [json!(["0", "hm", finish, 37, 36, 9])]);
    }
    let request = &model.requests()[0];
    assert_eq!((&*request.path, &request.body["max_output_tokens"]), ("/v1/responses", &json!(9)));
}

#[test]
fn a_reply_with_no_text_and_no_counts_is_scored_and_not_retried() {
    let model = MockModel::start(|_| {
        let message = json!({"content": null, "reasoning_content": "The answer is 0"});
        json(200, json!({"choices": [{"message": message, "finish_reason": "length"}]}))
    });
    let project = Project::with_sums(1);
    eval(&project, &model, "--prices.input 1 --prices.output 1").ok();
    assert_eq!(recorded(&project), [json!(["", "The answer is 0", "length", null, null, null])]);
    assert_eq!(project.rows("SELECT reward, cost FROM episodes"), json!([[0.0, null]]));
    assert_eq!(model.count(), 1);
}

#[test]
fn a_streamed_tool_call_is_recorded_as_the_model_wrote_it() {
    let model = MockModel::start(|request| {
        let call = |function| delta(json!({"tool_calls": [{"index": 0, "function": function}]}));
        let pieces = [
            call(json!({"name": "add", "arguments": "{\"a\""})),
            call(json!({"arguments": ": 1,"})),
        ];
        if request.turn() == 0 {
            streamed(&(events(&pieces) + "data: [DONE]\n\n"))
        } else {
            request.solved()
        }
    });
    let project = Project::with_sums(1);
    eval(&project, &model, "").ok();
    assert_eq!(
        project.rows("SELECT name, arguments FROM tool_calls"),
        json!([["add", "{\"a\": 1,"]])
    );
}

#[test]
fn cost_is_the_providers_figure_else_the_users_prices() {
    let model = MockModel::start(|request| match request.task() {
        0 => {
            json(200, json!({"choices": [{"message": {"content": "0"}}], "usage": {"cost": 0.25}}))
        }
        _ => request.solved(),
    });
    for (flags, expected) in
        [("", json!(null)), ("--prices.input 2 --prices.output 6", json!(0.00005))]
    {
        let project = Project::with_sums(2);
        eval(&project, &model, flags).ok();
        assert_eq!(
            project.rows("SELECT cost FROM calls ORDER BY cost"),
            json!([[expected], [0.25]])
        );
    }
}

#[test]
fn a_verifiers_config_sends_its_sampling_and_headers_and_nothing_else() {
    let model = MockModel::start(|_| Reply::text("0"));
    let project = Project::with_sums(1).env("KEY", "k\n").env("TEAM", "red");
    project.write(
        "eval.toml",
        r#"
        sampling = { max_completion_tokens = 7, extra_body.top_k = 20 }
        [client]
        type = "eval"
        api_key_var = "KEY"
        headers = { X-Run = "one" }
        headers_from_env = { X-Team = "TEAM" }
        timeout = { connect = 30, read = "None", write = "None", pool = "None" }
        "#,
    );
    eval(&project, &model, "@ eval.toml").ok();
    let request = &model.requests()[0];
    let messages = json!([{"role": "user", "content": "What is 0 + 0?"}]);
    assert_eq!(
        request.body,
        json!({"model": "scripted", "max_tokens": 7, "top_k": 20, "messages": messages})
    );
    let sent = ["authorization", "x-run", "x-team"].map(|name| &request.headers[name]);
    assert_eq!(sent, ["Bearer k", "one", "red"]);
}

#[test]
fn simulated_models_need_no_key_and_rank_as_their_names_say() {
    let mean = |model: &str| {
        let line = format!("eval arithmetic -m {model} --sampling.temperature 0 --json");
        Project::new().run(line).ok().json()["reward"]["mean"].as_f64().unwrap()
    };
    let means = ["sim/weak", "sim/demo", "sim/strong"].map(mean);
    assert!(0.0 < means[0] && means.is_sorted_by(|a, b| a < b), "{means:?}");
}
