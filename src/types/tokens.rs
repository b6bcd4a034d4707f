//! A call as the model's server tokenised it.

/// There is one logprob for each id of the completion.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tokens {
    /// Everything that the model saw, the chat template included.
    pub prompt: Vec<u32>,
    pub completion: Vec<u32>,
    pub logprobs: Vec<f32>,
}
