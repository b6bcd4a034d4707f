//! The public views, described once: for `sql --schema`, the schemas of exports, and the manual.

use serde::Serialize;

use self::ColumnType::{Boolean, Integer, Json, Real, Text, Time};
use crate::config::{Invalid, nearest};

pub static VIEWS: [View; 14] = [
    View {
        name: "results",
        row: "row of `episodes`, with its task, its reply and its scores",
        parts: &[RESULTS],
    },
    View { name: "runs", row: "run", parts: &[RUNS] },
    View { name: "tasks", row: "task that a run selected", parts: &[TASKS] },
    View {
        name: "episodes",
        row: "rollout of a task: its latest finished attempt",
        parts: &[EPISODES],
    },
    View { name: "attempts", row: "finished attempt, replaced ones included", parts: &[EPISODES] },
    View { name: "traces", row: "agent in an episode of `episodes`", parts: &[TRACES] },
    View {
        name: "scores",
        row: "reward or metric of a trace, in the current scoring",
        parts: &[SCORES, VERDICT],
    },
    View {
        name: "score_history",
        row: "reward or metric of a trace, in any complete scoring",
        parts: &[SCORES, HISTORY, VERDICT],
    },
    View { name: "messages", row: "message of a trace", parts: &[MESSAGES] },
    View { name: "tool_calls", row: "tool call of a trace", parts: &[TOOL_CALLS] },
    View { name: "calls", row: "model call of any attempt, finished or not", parts: &[CALLS] },
    View { name: "labels", row: "label that a person gave or withdrew", parts: &[LABELS] },
    View { name: "suite_runs", row: "run of a suite", parts: &[SUITE_RUNS] },
    View {
        name: "corrections",
        row: "correction to a task, undone ones included",
        parts: &[CORRECTIONS],
    },
];

#[derive(Debug)]
pub struct View {
    pub name: &'static str,
    /// Completes "one row per".
    pub row: &'static str,
    parts: &'static [&'static [Field]],
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Field {
    pub name: &'static str,
    #[serde(rename = "type")]
    pub kind: ColumnType,
    pub meaning: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum ColumnType {
    Text,
    /// Text that holds JSON.
    Json,
    Integer,
    Real,
    /// 0 or 1 in SQL.
    Boolean,
    /// ISO 8601 text in SQL, in UTC.
    Time,
    /// No view has one, but a query can.
    Blob,
}

impl View {
    pub fn named(name: &str) -> Result<&'static Self, Invalid> {
        VIEWS.iter().find(|view| view.name == name).ok_or_else(|| {
            let names: Vec<_> = VIEWS.iter().map(|view| view.name).collect();
            let advice = match nearest(name, names.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the views are {}", names.join(", ")),
            };
            Invalid::new(format!("there is no view `{name}`; {advice}"))
        })
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.parts.iter().copied().flatten()
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.fields().map(|field| field.name)
    }
}

impl ColumnType {
    /// From the type in a table's definition.
    pub(super) fn declared(name: &str) -> Option<Self> {
        let stored = [Text, Integer, Real, Boolean, Self::Blob];
        stored.into_iter().find(|&kind| name.eq_ignore_ascii_case(kind.into()))
    }
}

impl From<ColumnType> for &'static str {
    fn from(kind: ColumnType) -> Self {
        match kind {
            Text => "text",
            Json => "json",
            Integer => "integer",
            Real => "real",
            Boolean => "boolean",
            Time => "timestamp",
            ColumnType::Blob => "blob",
        }
    }
}

const fn field(name: &'static str, kind: ColumnType, meaning: &'static str) -> Field {
    Field { name, kind, meaning }
}

const RUN: Field = field("run", Text, "The run's name");
const EPISODE_ID: Field = field("episode_id", Text, "The episode's id");
const TRACE_ID: Field = field("trace_id", Text, "The trace's id");
const TASK_KEY: Field = field("task_key", Text, "Names the task in every run that has it");
const AGENT: Field = field("agent", Text, "The role that the agent filled");
const ROLLOUT: Field = field("rollout", Integer, "Which episode of the task, from 0");
const ATTEMPT: Field = field("attempt", Integer, "Which attempt at that rollout, from 1");
const TASKSET: Field = field("taskset", Text, "The taskset's name");
const MODEL: Field = field("model", Text, "The model under test");
const STEP: Field = field("step", Integer, "The model's training step");
const PROMPT: Field = field("prompt", Text, "The prompt, or the text of its messages");
const DATA: Field = field("data", Json, "The task's source row");
const OK: Field = field("ok", Boolean, "Whether it ended without an error");
const REWARD: Field =
    field("reward", Real, "The mean reward of its trainable traces; NULL unless it is ok");
const ERROR_TYPE: Field =
    field("error_type", Text, "The part that failed, such as `ProviderError`");
const ERROR: Field = field("error", Text, "The error's message");
const TURNS: Field = field("turns", Integer, "Replies by its agents");
const STARTED_AT: Field = field("started_at", Time, "When the attempt began");
const DURATION: Field = field("duration_ms", Integer, "How long it took");
const TRUNCATED: Field = field("truncated", Boolean, "Whether a limit cut a trainable trace short");

const SUITE_RUNS: &[Field] = &[
    field("suite", Text, "The suite's name"),
    field("taskset", Text, "What the suite calls the run's taskset"),
    field("model", Text, "What the suite calls the run's model"),
    RUN,
];

const RESULTS: &[Field] = &[
    RUN,
    MODEL,
    TASKSET,
    STEP,
    EPISODE_ID,
    TASK_KEY,
    ROLLOUT,
    OK,
    REWARD,
    field("passed", Boolean, "Whether the reward reaches `pass_threshold`; NULL without one"),
    ERROR_TYPE,
    PROMPT,
    field("reference", Text, "The reference answer that the current scoring used"),
    field("reply", Text, "The last reply of the last trainable trace"),
    field("extracted", Text, "What the grader took for that reply's answer"),
    field("stop_condition", Text, "Why that trace ended, such as `agent_completed` or `max_turns`"),
    TURNS,
    field("agent_input_tokens", Integer, "Tokens sent by its agents, without judges"),
    field("agent_output_tokens", Integer, "Tokens that they wrote, reasoning included"),
    field("agent_cost", Real, "What they cost, in dollars; NULL with no known price"),
    field("judge_cost", Real, "What its judges cost, in every scoring; 0 if it had none"),
    STARTED_AT,
    DURATION,
    DATA,
    field("scores", Json, "Each reward and metric by name, as the mean of its trainable traces"),
    TRUNCATED,
    ERROR,
];

const RUNS: &[Field] = &[
    RUN,
    field("run_id", Text, "Its id, which a rename does not change"),
    TASKSET,
    field("env", Text, "How agents take turns on a task"),
    MODEL,
    field("source", Text, "`eval`, or the tool that it was imported from"),
    field("created_at", Time, "When it began"),
    field("planned", Integer, "The episodes that it should end with"),
    field("config", Json, "The config of its current scoring"),
    field("tasks", Integer, "How many tasks it selected, less those that are excluded"),
    field("rollouts", Integer, "Episodes for each task"),
    field("scoring", Integer, "The number of its current scoring"),
    field("tags", Json, "A list of its tags"),
    STEP,
    field("ok", Integer, "The episodes that ended without an error"),
    field("errored", Integer, "Those that ended with one"),
    field("pending", Integer, "Those that `resume` would run"),
    field("mean", Real, "The mean over tasks of each task's mean reward"),
    field("stderr", Real, "Its standard error; NULL until the command that changes the run ends"),
    field("ci_low", Real, "The low end of its 95% interval; NULL until then too"),
    field("ci_high", Real, "The high end"),
    field("cost", Real, "In dollars, of every attempt and judge; NULL with no known price"),
];

const TASKS: &[Field] = &[
    RUN,
    TASK_KEY,
    field("idx", Integer, "Its position in the source, from 0"),
    PROMPT,
    field("answer", Text, "The reference answer that the run began with"),
    DATA,
    field("cluster", Text, "The group that error bars treat as one unit"),
    field("fields", Json, "What the taskset's templates rendered"),
    field("current_answer", Text, "The reference answer that the current scoring used"),
    field(
        "excluded",
        Boolean,
        "Whether the current scoring excludes it; if so, `episodes` lacks it",
    ),
];

const EPISODES: &[Field] = &[
    RUN,
    EPISODE_ID,
    TASK_KEY,
    ROLLOUT,
    ATTEMPT,
    OK,
    REWARD,
    ERROR_TYPE,
    TURNS,
    field("input_tokens", Integer, "Tokens sent by its agents and judges, cached ones included"),
    field("output_tokens", Integer, "Tokens that its agents and judges wrote, reasoning included"),
    field("cost", Real, "Of its agents and judges, in dollars; NULL with no known price"),
    STARTED_AT,
    DURATION,
    field("resumed", Boolean, "Whether it went on from an earlier attempt's calls"),
    field("diverged", Integer, "Tool outputs that differed when it did"),
    TRUNCATED,
    ERROR,
];

const TRACES: &[Field] = &[
    RUN,
    EPISODE_ID,
    TRACE_ID,
    TASK_KEY,
    AGENT,
    field("trainable", Boolean, "Whether its reward counts towards the episode's"),
    field("model", Text, "The agent's model"),
    OK,
    field("reward", Real, "The weighted sum of its rewards; NULL if it failed or has none"),
    field("stop_condition", Text, "Why it ended, such as `agent_completed` or `max_turns`"),
    field("truncated", Boolean, "Whether a limit cut it short"),
    field("turns", Integer, "Replies by the model"),
    field("last_reply", Text, "The text of the last of them"),
    ROLLOUT,
];

const SCORES: &[Field] = &[
    RUN,
    TRACE_ID,
    TASK_KEY,
    field("kind", Text, "`reward` or `metric`"),
    field("name", Text, "The name that the taskset gave it"),
    field("score", Real, "Its value, before weighting"),
    field("weight", Real, "A reward's weight; NULL for a metric"),
    field("detail", Json, "The extracted answer, a judge's reason, or the like"),
    field("carried", Boolean, "Whether a replay copied it, unable to compute it again"),
    AGENT,
    ROLLOUT,
    EPISODE_ID,
];

const HISTORY: &[Field] =
    &[field("scoring", Integer, "1 for the first scoring, and one more for each replay")];

const MESSAGES: &[Field] = &[
    RUN,
    TRACE_ID,
    field("idx", Integer, "Its position in the trace, from 0"),
    field("parent", Integer, "The `idx` of the message that it follows"),
    field("role", Text, "`system`, `user`, `assistant` or `tool`"),
    field("content", Text, "Its text"),
    field("reasoning", Text, "What the model thought first"),
    field("sampled", Boolean, "Whether the model wrote it, as against being sent it"),
    EPISODE_ID,
    TASK_KEY,
    AGENT,
];

const TOOL_CALLS: &[Field] = &[
    RUN,
    TRACE_ID,
    field("idx", Integer, "The `idx` of the message that made the call"),
    field("name", Text, "The tool"),
    field("arguments", Text, "As the model wrote them, which need not be valid JSON"),
    field("result", Text, "The tool's answer; NULL if there was none"),
    field("tool_call_id", Text, "The id that the model gave the call"),
    EPISODE_ID,
    TASK_KEY,
    AGENT,
    field("position", Integer, "Its place among the calls of that message, from 0"),
    field("is_error", Boolean, "Whether it failed; NULL unless rollbook ran the tool"),
    field("exit_code", Integer, "A command's exit status; for another tool, 1 if it failed"),
    field("duration_ms", Integer, "How long the tool took"),
];

const CALLS: &[Field] = &[
    RUN,
    EPISODE_ID,
    TASK_KEY,
    ROLLOUT,
    ATTEMPT,
    AGENT,
    TRACE_ID,
    field("seq", Integer, "Its position in the trace, from 0"),
    field("purpose", Text, "`agent` or `judge`"),
    field("scoring", Integer, "The scoring that a judge's call served"),
    field("model", Text, "The model that was called"),
    field("finish_reason", Text, "Why the reply ended, such as `stop` or `length`"),
    field("input_tokens", Integer, "Tokens sent, cached ones included"),
    field("cached_tokens", Integer, "Those that the provider had cached"),
    field("output_tokens", Integer, "Tokens written, reasoning included"),
    field("cost", Real, "In dollars; NULL with no known price"),
    field("latency_ms", Integer, "How long the reply took"),
    field("error", Text, "Why the call failed"),
    field("reasoning_tokens", Integer, "The output tokens spent on reasoning"),
    field("status_code", Integer, "The HTTP status of a failed call"),
    field("cache_write_tokens", Integer, "The input tokens that were written to a cache"),
];

const LABELS: &[Field] = &[
    RUN,
    EPISODE_ID,
    TASK_KEY,
    field("name", Text, "The reward or metric that it is for"),
    field("value", Real, "The person's value; NULL where the row withdraws a label"),
    field("note", Text, "What the person wrote beside it"),
    field("author", Text, "Who gave it"),
    field("sampled", Boolean, "Whether it was given because `review` drew the episode"),
    field("created_at", Time, "When it was stored"),
    field("verdict", Text, "The grader's choice that the person named"),
    field("latest", Boolean, "Whether no later row has the same episode and name"),
];

const CORRECTIONS: &[Field] = &[
    TASKSET,
    TASK_KEY,
    field("answer", Text, "The new reference; NULL for an exclusion, and for an undo"),
    field("excluded", Boolean, "Whether it takes the task out of every figure"),
    field("reason", Text, "What was wrong with the task"),
    field("author", Text, "Who made it"),
    field("created_at", Time, "When; a task's newest one holds"),
];

const VERDICT: &[Field] = &[field("verdict", Text, "The choice that a judge or a hook named")];
